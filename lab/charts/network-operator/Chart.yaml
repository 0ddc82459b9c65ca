apiVersion: v2
name: network-operator
description: The lab's stand-in for NVIDIA's Network Operator chart.
version: 26.4.1
appVersion: v26.4.1
