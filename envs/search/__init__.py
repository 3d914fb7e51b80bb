"""Web search in a world that is made up."""
