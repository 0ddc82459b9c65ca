"""Internal: errors, input, changes and files: what every other folder needs, and no outside system."""
