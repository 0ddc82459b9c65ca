apiVersion: v1
kind: Namespace
metadata: {name: calico-system}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: calico-node
  namespace: calico-system
  labels: {k8s-app: calico-node}
spec:
  selector:
    matchLabels: {k8s-app: calico-node}
  template:
    metadata:
      labels: {k8s-app: calico-node}
    spec:
      hostNetwork: true
      tolerations: [{operator: Exists}]
      containers:
        - name: calico-node
          image: calico/node
          env: [{name: CALICO_IPV4POOL_CIDR, value: {{ (first .Values.installation.calicoNetwork.ipPools).cidr | quote }}}]
