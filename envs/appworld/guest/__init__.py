"""Programs for AppWorld's own Python environment, which conflicts with ours. Each is run by its path."""
