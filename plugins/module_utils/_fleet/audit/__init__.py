"""Internal: the audit's checks, probes and reports."""
