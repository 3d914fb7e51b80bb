"""Adapters for other projects. Each adapter needs the extra of the same name."""
