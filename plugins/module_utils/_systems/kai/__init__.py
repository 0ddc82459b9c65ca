"""Internal: KAI Scheduler's queues, and how it counts GPUs."""
