apiVersion: v2
name: vcluster
description: The lab's stand-in for the vCluster chart. Its pods run only on the lab's kubelets.
version: 0.37.0
appVersion: 0.37.0
