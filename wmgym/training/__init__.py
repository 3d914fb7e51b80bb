"""Training a world model on episodes. `setup.py` chooses a trainer, and `loop.py` runs it."""
