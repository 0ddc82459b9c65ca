"""Internal: the steps that the roles which install a chart share."""
