"""Internal: the programs that test a node: how to call each, and how to judge what it prints."""
