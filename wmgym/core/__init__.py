"""Records, protocols, the two envs, batching and workers. Nothing here imports the rest of wmgym.

Read `records.py`, `target.py` and `twin.py` first.
"""
