apiVersion: v2
name: vcluster-platform
description: The lab's stand-in for vCluster Platform's chart.
version: 4.12.0
appVersion: 4.12.0
