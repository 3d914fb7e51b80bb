"""Greedy decoding of many prompts at once. Finished replies leave the batch, and waiting prompts take their place."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Hashable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from wmgym.inference.kv_cache import CachedSequence, KVCache, Prompt
from wmgym.inference.runner import Runner, Span
from wmgym.inference.speculative import NgramDrafter
from wmgym.inference.tokens import Tokens, shared_length

MAX_REPEATS = 8
"""How often a run of tokens may be written in a row. Greedy decoding would never leave such a loop."""
_PASS_TOKENS = 512
_WORTH_SHARING = 16


@dataclass(kw_only=True)
class Reply:
    """The tokens written after a prompt, without the end token, and the probability that the model gave them.

    Attributes:
        barred: The tokens of the loops that it fell into, which the rest of it may not use.
    """

    tokens: Tokens = ""
    probability: float = 1.0
    finished: bool = False
    barred: Tokens = ""


@dataclass(kw_only=True)
class Work:
    """What a decoder has done.

    Attributes:
        tokens: How many went through the network, rejected drafts among them.
        kept: How many of those any decoder with a cache would need.
        attended: The lengths of the contexts of the kept ones, added up.
        written: The tokens of the replies, with their end tokens.
    """

    passes: int = 0
    tokens: int = 0
    kept: int = 0
    attended: int = 0
    written: int = 0


@dataclass
class _Job:
    trace: CachedSequence
    text: Tokens
    limit: int
    reply: Reply = field(default_factory=Reply)


class Decoder:
    """Any thread may call it, and calls take turns.

    Args:
        ends: The tokens that end a reply.
        budget: The bytes that keys and values may take between calls.
        bars_loops: Whether a reply that has fallen into a loop must leave it.
    """

    def __init__(self, runner: Runner, ends: Tokens, budget: int, *, bars_loops: bool = True) -> None:
        self.memory, self.drafts, self.work = KVCache(runner.allocate, budget), NgramDrafter(ends), Work()
        self.runner, self._ends, self._bars_loops = runner, ends, bars_loops
        self._turn, self._bookkeeping = threading.Lock(), threading.Lock()

    def complete(self, prompts: Sequence[Prompt], max_tokens: int) -> list[Reply]:
        """Continue each prompt to an end token, or for `max_tokens`, of which that is one."""
        replies: dict[int, Reply] = {}
        with self._turn:
            for wave in self._waves(prompts):
                traces = self.memory.check_out([prompts[i] for i in wave])
                jobs = deque(_Job(trace, prompts[i][1], max_tokens) for i, trace in zip(wave, traces, strict=True))
                replies.update(zip(wave, (job.reply for job in jobs), strict=True))
                del traces  # Or eviction would free nothing.
                self._share(jobs)
        return [replies[i] for i in range(len(prompts))]

    def _waves(self, prompts: Sequence[Prompt]) -> list[list[int]]:
        """A prompt waits for a second wave if one in the first will compute much of it."""
        groups: dict[Hashable, list[int]] = {}
        for i, (group, _) in enumerate(prompts):
            groups.setdefault(group, []).append(i)
        early, late = list[int](), list[int]()
        for group, members in groups.items():
            members.sort(key=lambda i: prompts[i][1])
            early.append(members[0])
            for i in members[1:]:
                common = prompts[i][1][: shared_length(prompts[i][1], prompts[early[-1]][1])]
                (late if len(common) - self.memory.known(group, common) >= _WORTH_SHARING else early).append(i)
        return [wave for wave in (early, late) if wave]

    def _share(self, waiting: deque[_Job]) -> None:
        threads = min(self.runner.threads, len(waiting))
        width = min(self.runner.spans, -(-len(waiting) // threads))
        if threads == 1:
            return self._work_off(waiting, width)
        # Threads that outlived the call would be missing in a forked process.
        with ThreadPoolExecutor(threads - 1) as pool:
            others = [pool.submit(self._work_off, waiting, width) for _ in range(threads - 1)]
            try:
                self._work_off(waiting, width)
            finally:
                waiting.clear()
        for other in others:
            other.result()

    def _work_off(self, waiting: deque[_Job], width: int) -> None:
        jobs: list[_Job] = []
        while True:
            with self._bookkeeping:
                spans = [self._span(job) for job in jobs]
                size = sum(len(span.tokens) for span in spans)
                stored = sum(job.trace.store.nbytes for job in jobs)
                while waiting and len(jobs) < width and size < _PASS_TOKENS and stored < self.runner.store_bytes:
                    jobs.append(waiting.popleft())
                    spans.append(self._span(jobs[-1]))
                    size, stored = size + len(spans[-1].tokens), stored + jobs[-1].trace.store.nbytes
            if not jobs:
                return
            tokens, chances = self.runner.run(spans)
            with self._bookkeeping:
                self.work.passes += 1
                self.work.tokens += size
                start, unfinished = 0, []
                for job, span in zip(jobs, spans, strict=True):
                    stop = start + span.asked
                    if self._accept(job, span, tokens[start:stop], chances[start:stop]):
                        unfinished.append(job)
                    start = stop
                jobs = unfinished

    def _span(self, job: _Job) -> Span:
        room = job.limit - len(job.reply.tokens) - 1
        draft = self.drafts.propose(job.text)[:room]
        tokens = job.text[len(job.trace.tokens) :] + draft
        job.trace.reserve(len(tokens), self.runner.allocate)
        return Span(job.trace, tokens, len(draft) + 1, job.reply.barred)

    def _accept(self, job: _Job, span: Span, chosen: Tokens, chances: Sequence[float]) -> bool:
        """Take the choices as far as the draft agrees with them, and say whether the reply goes on."""
        reply, trace, work, taken = job.reply, job.trace, self.work, 0
        draft = span.tokens[len(span.tokens) - span.asked + 1 :]
        for token, chance in zip(chosen, chances, strict=True):
            taken += 1
            reply.probability *= chance
            if token in self._ends:
                reply.finished = True
                break
            reply.tokens += token
            if self._bars_loops and len(reply.tokens) >= MAX_REPEATS and (loop := loop_in(reply.tokens)):
                reply.barred += loop
                break
            if draft[taken - 1 : taken] != token:
                break
        job.text += chosen[:taken]
        before, after = len(trace.tokens), len(job.text) - 1
        trace.tokens = job.text[:-1]
        work.kept += after - before
        work.attended += (after - before) * (after + before + 1) // 2
        work.written += taken
        if not reply.finished and len(reply.tokens) < job.limit:
            return True
        self.drafts.learn(job.text, len(job.text) - len(reply.tokens) - reply.finished)
        self.memory.check_in(trace)
        return False


def loop_in(tokens: Tokens) -> Tokens:
    """The run of tokens that has just been written `MAX_REPEATS` times, if there is one.

    >>> loop_in("c" + "ab" * 8), loop_in("c" + "ab" * 7)
    ('ab', '')
    """
    if tokens.count(tokens[-1]) >= MAX_REPEATS:
        for size in range(1, len(tokens) // MAX_REPEATS + 1):
            if tokens[-1] == tokens[-1 - size] and tokens.endswith(tokens[-size:] * MAX_REPEATS):
                return tokens[-size:]
    return ""
