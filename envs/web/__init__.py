"""Web: local web pages in a real browser."""
