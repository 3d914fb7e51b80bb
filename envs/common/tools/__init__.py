"""What all tool worlds share: calls, schemas, tasks and simulated steps."""
