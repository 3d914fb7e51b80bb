"""Records, protocols and the two envs. Targets and wrappers build on this package, which imports nothing above it."""
