apiVersion: v2
name: ingress-nginx
description: A stand-in with upstream's object names. It routes nothing.
version: 4.15.1
