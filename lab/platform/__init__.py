"""Stands in for vCluster Platform's Stacks API. It simulates the progress of tasks, and deploys nothing.

It leaves out Go templates, events and server-side apply. Its proxy reads the host cluster, whatever the destination.
A destination whose name begins with "missing" gives DestinationNotFound, and every other one exists.

These annotations under lab.gpufleet.io/ steer a StackInstance:
- pending: the phase is Pending with this reason, such as FeatureNotAllowed. It also works on the StackTemplate.
- observe-seconds: observedGeneration lags this much longer than its usual 0.3 s.
- stop-seconds: the phase is Deleting this long.

These steer a task, from its App or inline template. On the instance, fail steers every task and fail.web only task
web:
- start-seconds: it is Progressing this long. Past its timeout it is Failed, and recovers when the time is up.
- fail: the deploy fails with this message.
- blocked: it is Blocked with this reason.
- output-NAME: the value of that output. The default is TASK-NAME.
- log: a line in the AppInstance's log.

start-seconds and fail are read when a task deploys. It deploys again when its definition changes, an Argo CD task
also on the retry annotation, and a failed app task by itself after 1, 5 and 15 minutes.
"""
