"""Episodes as a Minari dataset."""

from __future__ import annotations

import warnings
from collections.abc import Iterable

import minari
from minari.data_collector import EpisodeBuffer
from minari.dataset.minari_dataset import parse_dataset_id

from wmgym.core.episode import Episode
from wmgym.core.errors import ConfigError, DataError, reraise_as, short_repr
from wmgym.core.records import Outcome
from wmgym.core.space import UnicodeText

__all__ = ["write_dataset"]


def write_dataset(name: str, episodes: Iterable[Episode]) -> minari.MinariDataset:
    """Store episodes under an id such as "alfworld/scripted-v0", where `minari.load_dataset` finds them.

    An episode's whole reward is on its last step. Its task is in the reset options, and `infos` has each `source`.
    """
    try:
        parse_dataset_id(name)
    except (ValueError, TypeError):
        raise ConfigError(f"{short_repr(name)} is no id for a dataset, as alfworld/scripted-v0 is") from None
    if not (buffers := [_buffer(own) for own in episodes if own.turns]):
        raise DataError("no episode has a step")
    with warnings.catch_warnings(), reraise_as(DataError, f"cannot write the dataset {name}"):
        warnings.filterwarnings("ignore", module="minari.utils")  # One for each optional field, such as the author.
        # HDF5 takes no NUL in a text.
        return minari.create_dataset_from_buffers(
            name, buffers, observation_space=UnicodeText(), action_space=UnicodeText(), data_format="arrow"
        )


def _buffer(episode: Episode) -> EpisodeBuffer:
    before, ended = len(episode.turns) - 1, episode.turns[-1].outcome != Outcome.ONGOING
    return EpisodeBuffer(
        seed=episode.seed,
        options={"task": episode.task},
        observations=_storable([episode.scenario.observation, *(turn.observation for turn in episode.turns)]),
        actions=_storable(episode.actions),
        rewards=[0.0] * before + [episode.reward],
        terminations=[False] * before + [ended],
        truncations=[False] * before + [not ended],
        infos={"source": ["scenario", *(turn.source for turn in episode.turns)]},
    )


def _storable(texts: list[str]) -> list[str]:
    """Arrow takes no lone surrogate."""
    return [text.encode(errors="backslashreplace").decode() for text in texts]
