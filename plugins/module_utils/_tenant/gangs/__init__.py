"""Internal: the policy inside a tenant that makes gangs of its Jobs, JobSets, PyTorchJobs and LeaderWorkerSets."""
