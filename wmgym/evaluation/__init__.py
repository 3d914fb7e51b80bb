"""Measuring how far a world model can be trusted."""
