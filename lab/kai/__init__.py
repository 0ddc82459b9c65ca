"""Stands in for KAI Scheduler with GPU sharing on: its webhooks, pod grouper, scheduler and queue controller."""
