"""Language models, on a server or in this process."""
