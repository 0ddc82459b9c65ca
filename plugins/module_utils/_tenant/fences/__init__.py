"""Internal: the layers that hold a tenant to its share: claim, admission, namespace and queues."""
