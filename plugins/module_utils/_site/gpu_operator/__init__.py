"""Internal: role gpu_operator."""
