"""Writing a reply around its pinned parts.

A block has a fixed number of places, and how many come before a pinned end is not known. So every length of that gap
is filled, with the end in sight, and the likeliest is kept.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

from wmgym.core.errors import ModelError
from wmgym.core.pin import Pin
from wmgym.core.records import PATCH_LABEL, Outcome, Prediction
from wmgym.models.diffusion.protocols import Voice
from wmgym.models.diffusion.sampler import Draft, Job, Sampler, together
from wmgym.prompts.episode_tokenizer import OUTCOME_MARKERS

GAP = 24
"""The most tokens that are written with a pinned end in sight."""
_IN_SIGHT = 24
"""The most tokens of a pinned end that are in its block. The rest follow as they are."""
_FINALISTS = 4
"""How many of the best fits the model goes on from, to add an ending, a patch or further fields."""
_SEAM = 2
"""On how many of a pinned end's tokens it is judged whether that follows from a gap."""
_HEALED = 16
"""The most tokens of pinned text that one longer token may stand for."""


@dataclass(frozen=True, kw_only=True)
class Stretch:
    """Pinned text as tokens. At an open side the model chooses among all tokens that overlap it.

    Without that, "You open the" could never go on as the single token "You open the fridge 1".
    """

    first: Sequence[int] = ()
    middle: Sequence[int] = ()
    last: Sequence[int] = ()

    @classmethod
    def of(cls, text: str, voice: Voice, *, open_before: bool, followed_by: Sequence[str]) -> Stretch:
        """The tokens of a text that one of `followed_by` may follow."""

        def leads_on(token: str, piece: str) -> bool:
            rest = token[len(piece) :]
            return token.startswith(piece) and any(own[: len(rest)] == rest[: len(own)] for own in followed_by)

        tokens, first = voice.encode(text), list[int]()
        sizes = range(min(len(tokens), _HEALED), 0, -1)
        if open_before:
            taken, first = _overlap([tokens[:size] for size in sizes], voice, str.endswith)
            tokens = tokens[taken:]
        if open_before and len(tokens) > _IN_SIGHT:
            return cls(first=first, middle=tokens)
        taken, last = _overlap([tokens[-size:] for size in sizes if size <= len(tokens)], voice, leads_on)
        return cls(first=first, middle=tokens[: len(tokens) - taken], last=last)


def pinned_reply(sampler: Sampler, voice: Voice, pin: Pin) -> Job[Prediction]:
    """A reply for which the pin holds. If the model can write none, it is the pinned text alone, at confidence 0."""
    outcome = Outcome(pin.outcome or Outcome.ONGOING)
    bare = Prediction(observation=pin.bare, outcome=outcome, confidence=0)
    if len(voice.encode(pin.bare)) >= sampler.max_tokens:
        return bare
    head = Stretch.of(pin.prefix, voice, open_before=False, followed_by=[""])
    free = yield from sampler.finish(Draft.given(head.middle), {0: head.last} if head.last else {})
    if free.ended and (prediction := _prediction(voice, pin, free)):
        return prediction
    if not (end := pin.bare[1:-1] if pin.fields else pin.suffix + OUTCOME_MARKERS[outcome]):
        return bare
    follows = [",", "}"] if pin.fields else [PATCH_LABEL, *filter(None, OUTCOME_MARKERS.values())]
    tail = Stretch.of(end, voice, open_before=True, followed_by=follows)
    drafts = yield from _ranked(sampler, free, len(head.middle) + bool(head.last), tail)
    return (yield from _first_sound(sampler, voice, pin, drafts)) or bare


def _ranked(sampler: Sampler, free: Draft, pinned: int, tail: Stretch) -> Job[list[Draft]]:
    """Each length of gap after the pinned start of a free reply, or after all but its end, the best fit first."""
    starts = {pinned, max(pinned, len(free.tokens) - GAP // 2)} if free.ended else {pinned}
    gaps = [_gap(sampler, free.start(start), size, tail) for start in sorted(starts) for size in range(GAP + 1)]
    return [draft for _, draft in sorted((yield from together(gaps)), key=lambda pair: -pair[0])]


def _first_sound(sampler: Sampler, voice: Voice, pin: Pin, drafts: Sequence[Draft]) -> Job[Prediction | None]:
    """The first draft for which the pin holds, as the model ends it or else cut after its pinned text."""
    finished = yield from together([sampler.finish(draft, {}) for draft in drafts[:_FINALISTS]])
    for place, draft in enumerate(drafts):
        whole = [(own, "") for own in finished[place : place + 1] if own.ended]
        for own, closing in (*whole, (draft, "}" if pin.fields else "")):
            if prediction := _prediction(voice, pin, own, closing, settled=True):
                return prediction
    return None


def _gap(sampler: Sampler, before: Draft, size: int, tail: Stretch) -> Job[tuple[float, Draft]]:
    """A gap of this size filled in, and how well it fits: how likely it is before the tail, and the tail after it."""
    mask = sampler.denoiser.mask
    places = [*[mask] * (size + bool(tail.first)), *tail.middle[:_IN_SIGHT], *[mask] * bool(tail.last)]
    allowed = {place: own for place, own in ((size, tail.first), (len(places) - 1, tail.last)) if own}
    draft = yield from sampler.fill(
        before, sampler.padded(before, [*places, mask]), len(places), allowed, may_end=False
    )
    gap = draft.start(len(before.tokens) + size)
    seam = draft.tokens[len(gap.tokens) :][:_SEAM]
    [logits] = yield [sampler.ask(gap, sampler.padded(gap, [mask] * len(seam)))]
    follows = sum(float(row[token]) for row, token in zip(logits.log_softmax(-1), seam, strict=False))
    return gap.score + follows + float(sampler.noise(1)), draft + Draft.given(tail.middle[_IN_SIGHT:])


def _prediction(voice: Voice, pin: Pin, draft: Draft, closing: str = "", *, settled: bool = False) -> Prediction | None:
    """What a draft says, if the pin holds for it. A pinned ending is set only once the text has been written for it."""
    with suppress(ModelError):
        observation, outcome = voice.read(voice.decode(draft.tokens) + closing)
        outcome = Outcome(pin.outcome) if pin.outcome and (settled or pin.outcome == Outcome.ONGOING) else outcome
        stray = any(own and own in observation and own not in pin.bare for own in OUTCOME_MARKERS.values())
        if pin.holds(observation, outcome) and not stray:
            return Prediction(
                observation=observation.rstrip() if settled else observation,
                outcome=outcome,
                confidence=math.exp(draft.score),
            )
    return None


def _overlap(runs: Sequence[list[int]], voice: Voice, covers: Callable[[str, str], bool]) -> tuple[int, list[int]]:
    """The length of the first run whose text some tokens cover, and those."""
    for run in runs:
        piece = voice.decode(run)
        if (
            piece
            and "\ufffd" not in piece
            and (found := [i for i, text in enumerate(voice.texts) if piece in text and covers(text, piece)])
        ):
            return len(run), found
    return 0, []
