"""Measuring how far a world model can be trusted.

For `wmgym check`, read `check.py` (what is played), `metrics.py` (what is computed) and `report.py` (the output).
For `wmgym eval`, read `accuracy.py` (the predictions) and `scores.py` (their metrics).
"""
