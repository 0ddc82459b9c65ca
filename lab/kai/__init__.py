"""Stands in for KAI Scheduler: its webhooks, pod grouper, scheduler and queue controller.

It has limits, quotas, node pools, gangs with their topology, and reclaim for a queue's own guarantee. It leaves out
fair share, preemption within a queue, subgroups, reservation pods, the binder's ConfigMaps, and placing fractions on
single devices.

As upstream does, it counts neither a terminating pod nor a sidecar's GPUs beside a limit of zero. A queue's omitted
limit allows nothing, and nothing guards a queue against deletion.
"""
