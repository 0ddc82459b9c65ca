apiVersion: v2
name: cert-manager
description: A stand-in, whose controller is lab/operators/cert_manager.py.
version: v1.18.2
