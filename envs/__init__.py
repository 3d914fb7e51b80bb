"""One sub-package per target."""
