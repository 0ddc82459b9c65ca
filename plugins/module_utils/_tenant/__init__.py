"""Internal: onboarding and offboarding of one tenant, layer by layer."""
