apiVersion: v2
name: gpu-operator
description: The lab's stand-in for NVIDIA's GPU Operator chart.
version: v26.7.0
appVersion: v26.7.0
