apiVersion: v2
name: control-plane
description: A stand-in for Run:ai's control plane. The lab's Run:ai serves whatever this announces.
version: 2.26.0
annotations:
  lab.gpufleet.io/also-served-as: 3.0.20
