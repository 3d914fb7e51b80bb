"""Chat logs in, and chat-format training files out."""
