# A made-up address, since an endpoint may not be loopback. Nothing ever dials it.
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {namespace: default, name: kubernetes, labels: {kubernetes.io/service-name: kubernetes}}
addressType: IPv4
endpoints: [{addresses: [10.0.0.10]}]
ports: [{name: https, port: 6443, protocol: TCP}]
