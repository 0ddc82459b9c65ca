"""Stands in for vCluster: a real API server and controller manager for each tenant, and a syncer of our own."""
