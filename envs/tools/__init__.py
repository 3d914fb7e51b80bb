"""Worlds of tools with JSON schemas, over records that stay true."""
