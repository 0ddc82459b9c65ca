apiVersion: v2
name: runai-cluster
description: A stand-in for Run:ai's cluster components. It connects only with the right identifier and secret.
version: 2.26.0
annotations:
  lab.gpufleet.io/also-served-as: 3.0.20
