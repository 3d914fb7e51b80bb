"""Logs: any environment that is known only from recorded episodes."""
