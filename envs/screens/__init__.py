"""Screens that have no real twin here, and actions that are written as Python calls."""
