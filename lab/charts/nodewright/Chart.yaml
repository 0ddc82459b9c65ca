apiVersion: v2
name: nodewright
description: Stands in for NodeWright's chart. The lab plays the operator while this Deployment exists.
version: v0.21.0
appVersion: v0.21.0
