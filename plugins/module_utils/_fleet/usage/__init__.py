"""Internal: each tenant's GPU-hours in a period, and the files that bill them."""
