"""The prompts that make a language model simulate an environment, and the parsing of its replies."""
