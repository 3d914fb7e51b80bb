"""Measuring how far a world model can be trusted.

For `wmgym check`, read `stages.py` (what is played), `probes.py` (the adversary), `metrics.py` (what is computed)
and `verdict.py`.
For `wmgym eval`, read `accuracy.py` (the predictions) and `scores.py` (their metrics).
To test a target's rules against its engine, read `differential.py`.
"""
