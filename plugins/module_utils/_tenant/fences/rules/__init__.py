"""Internal: the admission policy's rules, one file for each subject."""
