operator:
  repository: nvcr.io/nvidia/cloud-native
  image: network-operator
  tolerations: []
