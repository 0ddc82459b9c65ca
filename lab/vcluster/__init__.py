"""Stands in for vCluster: a real API server and controller manager for each tenant, and a syncer of our own.

It leaves out other Kubernetes versions than the lab's, embedded etcd's form of snapshot, creating a Service on the
host first, EndpointSlices, host events, and the sync of most Secrets and ConfigMaps.

It keeps these quirks of upstream's on purpose:
- A tenant's data lives as long as its volume claim, and its CA as long as Secret NAME-certs.
- A snapshot outside a volume claim goes with the control plane's pod.
- A restore takes every pod's status away, and one that fails leaves an external etcd erased.
- Any change of the values restarts the control plane, whose new pod the chart's own quota can refuse.
- With setOwner: false, synced pods and Secrets outlive helm uninstall.
- Secret vc-NAME is written just after the pod is Ready, so an old one can predate a change.
- A tenant's certificate names neither NAME.NS.svc nor any node but the control plane's own.
- The host's copy of a disruption budget sees no controller, and none of the tenant's namespaces.
- A pod that the host refuses stays Pending, with a SyncError event. A write conflict raises that event too.
- Pods on a node that leaves the tenant's selector are force-deleted: here at once, upstream after about a minute.
"""
