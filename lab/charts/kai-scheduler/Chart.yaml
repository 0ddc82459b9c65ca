apiVersion: v2
name: kai-scheduler
description: The lab's stand-in for KAI Scheduler's chart.
version: v0.16.8
appVersion: v0.16.8
