"""Internal: the layers that give a tenant nodes, ports and machines, and take them back."""
