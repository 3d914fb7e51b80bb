"""What a language model is sent in the place of an environment, and how its reply is read."""
