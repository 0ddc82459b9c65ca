"""Internal: UFM as the fabric's manager, through its REST API."""
