apiVersion: v2
name: kube-prometheus-stack
description: A stand-in with only the operator, which upstream names after the release unless told otherwise.
version: 87.17.0
annotations:
  lab.gpufleet.io/also-served-as: 88.6.5
