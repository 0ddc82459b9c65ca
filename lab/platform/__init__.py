"""Stands in for vCluster Platform's Stacks API. It simulates the progress of tasks, and deploys nothing."""
