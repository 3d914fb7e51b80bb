"""A shell in a sandbox, with file tasks."""
