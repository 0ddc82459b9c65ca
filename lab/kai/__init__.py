"""Stands in for KAI Scheduler: its webhooks, pod grouper, scheduler and queue controller."""
