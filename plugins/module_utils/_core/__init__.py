"""Internal: errors, input, changes and files. Every other folder needs them; they know no outside system."""
