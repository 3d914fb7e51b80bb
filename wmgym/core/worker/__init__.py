"""Engines in processes of their own."""

from wmgym.core.worker.process import IsolatedEngine

__all__ = ["IsolatedEngine"]
