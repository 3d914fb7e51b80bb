"""Terminal: file tasks in a sandboxed bash shell."""
