"""The example world."""
