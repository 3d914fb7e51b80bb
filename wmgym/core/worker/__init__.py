"""Engines in worker processes, where they can crash or hang without harm."""

from wmgym.core.worker.pool import IsolatedEngine

__all__ = ["IsolatedEngine"]
