apiVersion: v2
name: tigera-operator
description: Stands in for Calico's chart, and makes at once the DaemonSet that its operator would.
version: v3.31.7
