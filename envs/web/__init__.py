"""Local web pages in a real browser."""
