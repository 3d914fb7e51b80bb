"""Episode files: collecting them, importing them from logs and exporting them for training."""
