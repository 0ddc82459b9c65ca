"""Internal: how requests reach a tenant's services, and what becomes of its own NetworkPolicies."""
