"""A tool world built from the user's schemas, functions, OpenAPI document or MCP server."""
