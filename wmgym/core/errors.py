"""The errors that wmgym raises. Each message is one line that names the cause and, where there is one, the remedy."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager


class WmgymError(Exception):
    """The parent of every error below."""


class ConfigError(WmgymError, ValueError):
    """An unknown or impossible target, split, task id, model, agent or option."""


class MissingExtraError(WmgymError, ImportError):
    """An engine, or a library for language models, is not installed."""


class DataError(WmgymError):
    """A game, episode file or checkpoint is missing or damaged."""


class ModelError(WmgymError):
    """A world model gave no usable prediction."""


class EngineError(WmgymError):
    """A real engine failed."""


class AgentError(WmgymError):
    """An agent gave no usable action."""


class ReplayError(WmgymError):
    """A recording comes from another game or engine version than the one asked to replay it."""


@contextmanager
def reported_as(error: type[WmgymError], context: str, *, but: type[WmgymError] = WmgymError) -> Iterator[None]:
    """Turn whatever foreign code raises, other than `but`, into `error`, with the original as its cause."""
    try:
        yield
    except but:
        raise
    except Exception as cause:
        raise error(f"{context}: {type(cause).__name__}: {' '.join(str(cause).split())}") from cause


@contextmanager
def needing_extra(extra: str, user: str) -> Iterator[None]:
    """Turn a failed import into the advice to install an extra."""
    try:
        yield
    except ModuleNotFoundError as error:
        remedy = f"run `pip install '.[{extra}]'` in wmgym's folder"
        raise MissingExtraError(f"{user} needs {error.name}, which is not installed; {remedy}") from None


def quoted(text: object) -> str:
    """A user's value as it appears in a message: escaped, and cut to fit on a line."""
    shown = repr(text)
    return shown if len(shown) <= 160 else shown[:157] + "..."
