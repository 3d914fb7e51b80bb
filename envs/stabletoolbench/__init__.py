"""StableToolBench's queries and API docs, simulated."""
