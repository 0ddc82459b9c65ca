"""Internal: the page that tells a tenant's users what they have, and how to run their first work."""
