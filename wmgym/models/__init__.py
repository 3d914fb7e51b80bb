"""World models that run in this process, and the strings that name them."""
