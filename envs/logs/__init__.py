"""Any environment that is known only from its logs."""
