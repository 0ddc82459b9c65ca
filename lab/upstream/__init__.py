"""Runs upstream's own charts and programs in the stand-ins' place, where UPSTREAM_DIR has them."""
