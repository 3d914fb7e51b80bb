"""AppWorld's nine apps, on its official tasks or on generated tasks."""
