"""Web search over invented pages."""
