"""Internal: Go's dialects of templates, JSONPath and regular expressions."""
