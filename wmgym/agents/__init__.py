"""Agents that work with any target: ReAct language models, look-ahead planning and mixtures."""
