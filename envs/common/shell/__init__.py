"""What Terminal and SWE share: a bash shell in a sandbox, and tasks that a command checks."""
