"""The `wmgym` command: one file per sub-command."""
