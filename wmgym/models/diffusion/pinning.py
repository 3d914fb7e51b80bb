"""Writing a reply around its pinned parts.

The gap before a pinned suffix has an unknown length, and a block has a fixed size. So the sampler fills a gap of each
length while the model sees the suffix, and keeps the most likely result.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

from wmgym.core.errors import ModelError
from wmgym.core.pin import Pin
from wmgym.core.records import PATCH_LABEL, Outcome, Prediction
from wmgym.models.diffusion.sampler import Codec, Draft, Job, Sampler, gather
from wmgym.prompts.episode_tokenizer import OUTCOME_MARKERS

MAX_GAP = 24
"""The longest gap, in tokens, that is filled before a pinned suffix."""
_MAX_VISIBLE = 24
"""The most tokens of a pinned suffix that are in the gap's block. The other tokens are appended afterwards."""
_FINALISTS = 4
"""How many of the best drafts the model continues, to add an outcome, a patch or further fields."""
_SCORED_TOKENS = 2
"""How many tokens of a pinned suffix are scored, to judge whether the suffix fits after a gap."""
_MAX_HEALED = 16
"""The most tokens of pinned text that one longer token may replace."""


@dataclass(frozen=True, kw_only=True)
class PinnedSpan:
    """Pinned text as tokens, with token healing: `first` and `last` list the tokens that may overlap each end.

    Without healing, "You open the" could never continue as the single token "You open the fridge 1".
    """

    first: Sequence[int] = ()
    middle: Sequence[int] = ()
    last: Sequence[int] = ()

    @classmethod
    def of(cls, text: str, codec: Codec, *, heal_start: bool, followed_by: Sequence[str]) -> PinnedSpan:
        """Tokenize a pinned text. `followed_by` lists the texts that may come after it."""

        def continues(token: str, piece: str) -> bool:
            rest = token[len(piece) :]
            return token.startswith(piece) and any(after[: len(rest)] == rest[: len(after)] for after in followed_by)

        tokens, first = codec.encode(text), list[int]()
        sizes = range(min(len(tokens), _MAX_HEALED), 0, -1)
        if heal_start:
            taken, first = _find_overlap([tokens[:size] for size in sizes], codec, str.endswith)
            tokens = tokens[taken:]
        if heal_start and len(tokens) > _MAX_VISIBLE:
            return cls(first=first, middle=tokens)
        taken, last = _find_overlap([tokens[-size:] for size in sizes if size <= len(tokens)], codec, continues)
        return cls(first=first, middle=tokens[: len(tokens) - taken], last=last)


def write_pinned(sampler: Sampler, codec: Codec, pin: Pin) -> Job[Prediction]:
    """Write a reply that satisfies the pin. If the model cannot, return only the pinned text, with confidence 0."""
    outcome = Outcome(pin.outcome or Outcome.ONGOING)
    fallback = Prediction(observation=pin.bare, outcome=outcome, confidence=0)
    if len(codec.encode(pin.bare)) >= sampler.max_tokens:
        return fallback
    prefix = PinnedSpan.of(pin.prefix, codec, heal_start=False, followed_by=[""])
    free = yield from sampler.finish(Draft.fixed(prefix.middle), {0: prefix.last} if prefix.last else {})
    if free.ended and (prediction := _parse(codec, pin, free)):
        return prediction
    suffix_text = pin.bare[1:-1] if pin.fields else pin.suffix + OUTCOME_MARKERS[outcome]
    if not suffix_text:
        return fallback
    followed_by = [",", "}"] if pin.fields else [PATCH_LABEL, *filter(None, OUTCOME_MARKERS.values())]
    suffix = PinnedSpan.of(suffix_text, codec, heal_start=True, followed_by=followed_by)
    drafts = yield from _rank_gaps(sampler, free, len(prefix.middle) + bool(prefix.last), suffix)
    return (yield from _first_valid(sampler, codec, pin, drafts)) or fallback


def _rank_gaps(sampler: Sampler, free: Draft, prefix_length: int, suffix: PinnedSpan) -> Job[list[Draft]]:
    """Fill gaps of every length, after the pinned prefix and near the end of the free reply. The best comes first."""
    starts = {prefix_length}
    if free.ended:
        starts.add(max(prefix_length, len(free.tokens) - MAX_GAP // 2))
    sizes = range(MAX_GAP + 1)
    gaps = [_fill_gap(sampler, free.prefix(start), size, suffix) for start in sorted(starts) for size in sizes]
    return [draft for _, draft in sorted((yield from gather(gaps)), key=lambda pair: -pair[0])]


def _first_valid(sampler: Sampler, codec: Codec, pin: Pin, drafts: Sequence[Draft]) -> Job[Prediction | None]:
    """Return the first draft that satisfies the pin, as the model finishes it or else cut after its pinned text."""
    finished = yield from gather([sampler.finish(draft, {}) for draft in drafts[:_FINALISTS]])
    for rank, draft in enumerate(drafts):
        candidates = [(draft, "}" if pin.fields else "")]
        if rank < len(finished) and finished[rank].ended:
            candidates.insert(0, (finished[rank], ""))
        for candidate, closing in candidates:
            if prediction := _parse(codec, pin, candidate, closing, has_suffix=True):
                return prediction
    return None


def _fill_gap(sampler: Sampler, before: Draft, size: int, suffix: PinnedSpan) -> Job[tuple[float, Draft]]:
    """Fill a gap of `size` tokens. Its score is log P(gap given the suffix) + log P(suffix given the gap)."""
    mask = sampler.denoiser.mask
    block, allowed = [mask] * size, {}
    if suffix.first:
        allowed[len(block)] = suffix.first
        block.append(mask)
    block += suffix.middle[:_MAX_VISIBLE]
    if suffix.last:
        allowed[len(block)] = suffix.last
        block.append(mask)
    padded = sampler.pad_block(before, [*block, mask])
    draft = yield from sampler.fill(before, padded, len(block), allowed, may_end=False)
    gap = draft.prefix(len(before.tokens) + size)
    scored = draft.tokens[len(gap.tokens) :][:_SCORED_TOKENS]
    [logits] = yield [sampler.make_request(gap, sampler.pad_block(gap, [mask] * len(scored)))]
    suffix_score = sum(float(row[token]) for row, token in zip(logits.log_softmax(-1), scored, strict=False))
    return gap.score + suffix_score + float(sampler.gumbel_noise(1)), draft + Draft.fixed(suffix.middle[_MAX_VISIBLE:])


def _parse(codec: Codec, pin: Pin, draft: Draft, closing: str = "", *, has_suffix: bool = False) -> Prediction | None:
    """Parse a draft, if it satisfies the pin. A pinned ending is forced only on text that was written to lead to it."""
    with suppress(ModelError):
        observation, outcome = codec.read(codec.decode(draft.tokens) + closing)
        if pin.outcome and (has_suffix or pin.outcome == Outcome.ONGOING):
            outcome = Outcome(pin.outcome)
        markers = filter(None, OUTCOME_MARKERS.values())
        has_stray_marker = any(marker in observation and marker not in pin.bare for marker in markers)
        if pin.holds(observation, outcome) and not has_stray_marker:
            observation = observation.rstrip() if has_suffix else observation
            return Prediction(observation=observation, outcome=outcome, confidence=math.exp(draft.score))
    return None


def _find_overlap(runs: Sequence[list[int]], codec: Codec, covers: Callable[[str, str], bool]) -> tuple[int, list[int]]:
    """Find the first run whose text some single tokens cover. Return the run's length and these tokens."""
    for run in runs:
        piece = codec.decode(run)
        if piece and "\ufffd" not in piece:
            covering = [token for token, text in enumerate(codec.texts) if piece in text and covers(text, piece)]
            if covering:
                return len(run), covering
    return 0, []
