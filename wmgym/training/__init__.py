"""Collecting episodes and training a world model on them."""
