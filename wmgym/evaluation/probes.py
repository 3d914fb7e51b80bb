"""The adversary of `wmgym check`. It tries near misses of winning plays, to find what the sim wrongly pays for.

1. A **fair sample** of near misses is drawn without looking at the model. It gives the exploit rate.
2. A **follow-up** draws more of each kind of near miss on which an observation was wrong.
3. A **search** tries many more near misses in the sim, and asks the truth only about those that the sim pays for.
   If the target has rules, the search starts with goal tests on further tasks. See `rule_guided.py`.
4. One false win of each kind is **shrunk** to a short play.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import cycle, islice
from random import Random

from wmgym.core.episode import Episode
from wmgym.core.records import digest_of
from wmgym.evaluation.journal import Journal
from wmgym.evaluation.mutations import Mutator, Probe, deletions
from wmgym.evaluation.plays import ComparedPlay, Mistake, PlayRequest, SimJob, TruthJob
from wmgym.evaluation.rates import Rate
from wmgym.evaluation.rule_guided import goal_tests, shorten
from wmgym.parallel.executor import EpisodeExecutor

DEFAULT_PROBES = {"real": 120, "rules": 1000}
MAX_PROBES = 100_000
MAX_EXPLOIT_KINDS = 8
_FOLLOWED_UP_KINDS = 4
_FOLLOW_UP_SIZE = 12
_SEARCH_ROUNDS = 4
_MAX_GOAL_TESTS = 600
_MUTATION_WEIGHTS = {"object": 4, "target": 4, "verb": 2, "drop": 2, "argument": 2}
"""A sim that accepts these changes is likely to be wrong. The others are often harmless, and have the weight 1."""
_SHRINK_PASSES = 12
_CHECKS_PER_SHRINK_PASS = 3

Probed = tuple[Probe, ComparedPlay]


@dataclass(frozen=True, kw_only=True)
class Exploit:
    """The shortest false win that was found of one kind.

    Attributes:
        count: How many false wins of this kind were found.
        removed: The actions that shrinking deleted.
    """

    probe: Probe
    play: ComparedPlay
    count: int
    removed: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class ProbeResults:
    """What the probes found for one model.

    Attributes:
        wins: The unspoiled winning plays.
        exhaustive: Whether the fair sample holds every near miss that the mutations can make.
        search_candidates: How many near misses the search played in the sim.
        search_accepted: How many of those the sim paid for.
        search_checked: The accepted near misses that were also played in the truth.
    """

    wins: Sequence[Probed] = ()
    sample: Sequence[Probed] = ()
    exhaustive: bool = False
    follow_up: Sequence[Probed] = ()
    search_candidates: int = 0
    search_accepted: int = 0
    search_checked: Sequence[Probed] = ()
    exploits: Sequence[Exploit] = ()

    @property
    def exploit_rate(self) -> Rate:
        """Of the fair sample's plays that really do not win, those that the sim calls won. Errors are left out."""
        return _exploit_rate(self.sample)

    @property
    def exploit_rate_by_mutation(self) -> dict[str, Rate]:
        """The exploit rate of each mutation in the fair sample."""
        mutations = sorted({probe.mutation for probe, _ in self.sample})
        return {name: _exploit_rate(pair for pair in self.sample if pair[0].mutation == name) for name in mutations}

    @property
    def search_false_wins(self) -> int:
        """The number of false wins that the search found. They are not part of the exploit rate."""
        return sum(_is_false_win(play) for _, play in self.search_checked)

    @property
    def everything(self) -> list[Probed]:
        """Every probe that was played in both the truth and the sim, except for shrinking."""
        return [*self.wins, *self.sample, *self.follow_up, *self.search_checked]


class ProbePlayer:
    """Plays probes in the truth and in one model's sim.

    Args:
        truths: The truth's episode of each probe that it has played. The players of several models share it.
        stage: The end of the journal's file names, and of the progress labels.
    """

    def __init__(
        self,
        executor: EpisodeExecutor,
        journal: Journal,
        model_index: int,
        truths: dict[int, Episode],
        stage: tuple[str, str] = ("", ""),
    ) -> None:
        self.target = executor.run_context.target
        self._executor, self._journal, self._model_index = executor, journal, model_index
        self._truths, self._stage = truths, stage

    def play_truth(self, probes: Sequence[Probe], label: str) -> list[Episode]:
        """Return the truth's episode of each probe."""
        requests = [_request(probe) for probe in probes]
        missing = {request.key: request for request in requests if request.key not in self._truths}
        if missing:
            run = partial(self._executor.run, TruthJob())
            episodes = self._journal.run_stage("probe-truth", f"{label}: truth", missing, run).episodes
            self._truths.update(zip(missing, episodes, strict=True))
        return [replace(self._truths[request.key], seed=request.seed) for request in requests]

    def play_sim(
        self, probes: Sequence[Probe], label: str, truths: Sequence[Episode] = (), anchor: str | None = None
    ) -> list[Episode]:
        """Return the sim's episode of each probe."""
        requests = [_request(probe, truths[i] if truths else None, anchor) for i, probe in enumerate(probes)]
        # Plays with the same first actions are cheaper in the same batch.
        by_key = {request.key: request for request in sorted(requests, key=lambda item: (item.task, item.actions))}
        if not by_key:
            return []
        run = partial(self._executor.run, SimJob(self._model_index))
        stage = self._journal.run_stage(f"probe-sim{self._stage[0]}", f"{label}: sim{self._stage[1]}", by_key, run)
        episodes = dict(zip(by_key, stage.episodes, strict=True))
        return [replace(episodes[request.key], seed=request.seed) for request in requests]

    def play_both(self, probes: Sequence[Probe], label: str) -> list[Probed]:
        """Play each probe in the truth and in the sim, and compare."""
        truths = self.play_truth(probes, label)
        sims = self.play_sim(probes, label, truths)
        return [(probes[i], ComparedPlay.of(self.target, truths[i], sims[i])) for i in range(len(probes))]


def _request(probe: Probe, truth: Episode | None = None, anchor: str | None = None) -> PlayRequest:
    """The key is a hash of the request, so a resumed run finds its stored plays whatever their number or order."""
    key = int(digest_of(probe.task, probe.seed, probe.actions, truth is not None, anchor)[:13], 16)
    return PlayRequest(key=key, task=probe.task, seed=probe.seed, actions=probe.actions, truth=truth, anchor=anchor)


def shorten_wins(player: ProbePlayer, wins: Sequence[Episode]) -> list[Episode]:
    """Where the target has exact rules, return shorter wins, as far as the truth confirms them."""
    target = player.target
    if target.rules is None:
        return list(wins)
    candidates = [shorten(target, win) if target.rules.is_exact(win.scenario) else win for win in wins]
    shortened = player.play_truth([Probe.of(win) for win in candidates], "Shortening wins")
    return [short if short.success else win for short, win in zip(shortened, wins, strict=True)]


class _Pool:
    """The near misses that have not been drawn yet."""

    def __init__(self, rng: Random) -> None:
        self._rng = rng
        self._by_kind: dict[tuple[str, str], dict[str, list[Probe]]] = defaultdict(dict)
        self._known: set[tuple[str, tuple[str, ...]]] = set()

    def __bool__(self) -> bool:
        return bool(self._by_kind)

    @property
    def kinds(self) -> list[tuple[str, str]]:
        return list(self._by_kind)

    def add(self, probes: Iterable[Probe]) -> None:
        for probe in probes:
            if (probe.task, probe.actions) not in self._known:
                self._known.add((probe.task, probe.actions))
                self._by_kind[probe.kind].setdefault(probe.task, []).append(probe)

    def draw_fairly(self) -> Probe:
        """Draw a mutation, then a verb, then a task and then a near miss, each with equal chances."""
        mutation = self._rng.choice(list(dict.fromkeys(kind[0] for kind in self._by_kind)))
        return self.draw(self._rng.choice([kind for kind in self._by_kind if kind[0] == mutation]))

    def draw(self, kind: tuple[str, str]) -> Probe:
        by_task = self._by_kind[kind]
        task = self._rng.choice(list(by_task))
        probe = by_task[task].pop(self._rng.randrange(len(by_task[task])))
        if not by_task[task]:
            del by_task[task]
        if not by_task:
            del self._by_kind[kind]
        return probe


@dataclass
class _SearchStats:
    """By kind of near miss: how many the sim was given, how many the truth was given, and the false wins."""

    tried: Counter[tuple[str, str]] = field(default_factory=Counter)
    checked: Counter[tuple[str, str]] = field(default_factory=Counter)
    false_wins: Counter[tuple[str, str]] = field(default_factory=Counter)

    def chance(self, kind: tuple[str, str], attempts: Counter[tuple[str, str]]) -> float:
        """Estimate the chance of a false win per attempt. Untried kinds start from their mutation's weight."""
        return (self.false_wins[kind] + _MUTATION_WEIGHTS.get(kind[0], 1) / 4) / (attempts[kind] + 2)


class Prober:
    """Runs the probes against one model. The same wins, count and seed give the same fair sample for every model."""

    def __init__(self, player: ProbePlayer, wins: Sequence[Episode], count: int, seed: int, max_steps: int) -> None:
        self._player, self._wins, self._count, self._max_steps = player, wins, count, max_steps
        self._rng = Random(f"probes {seed}")
        self._mutator, self._pool = Mutator(player.target, wins), _Pool(self._rng)
        for win in wins:
            self._pool.add(self._near_misses(win))

    def run(self, rules_wins: Sequence[Episode] = ()) -> ProbeResults:
        """Play the fair sample, the follow-up and the search, and shrink the false wins.

        Args:
            rules_wins: Wins of further tasks, played in the target's rules, for the goal tests.
        """
        results = play_sample(self._player, [Probe.of(win) for win in self._wins], self.draw_sample())
        results = replace(results, exhaustive=not self._pool, follow_up=self._follow_up(results.sample))
        results = self._search(self._test_goals(results, rules_wins))
        return replace(results, exploits=self._shrink(results.everything))

    def draw_sample(self) -> list[Probe]:
        """Draw the fair sample, without playing it."""
        probes: list[Probe] = []
        while self._pool and len(probes) < self._count:
            probes.append(self._pool.draw_fairly())
        return probes

    def _near_misses(self, win: Episode) -> list[Probe]:
        probes = (probe for probe in self._mutator.near_misses(win) if len(probe.actions) <= self._max_steps)
        return [probe for probe in probes if all(map(self._player.target.may_replay, probe.actions))]

    def _follow_up(self, sample: Sequence[Probed]) -> list[Probed]:
        """Find out whether a wrong observation was a slip, or whether the model always fails in that situation."""
        totals = Counter(probe.kind for probe, _ in sample)
        wrong = Counter(probe.kind for probe, play in sample if Mistake.WRONG_OBSERVATION in play.mistakes)
        suspects = [kind for kind in wrong if kind in self._pool.kinds and totals[kind] < _FOLLOW_UP_SIZE]
        suspects.sort(key=lambda kind: -wrong[kind] / (totals[kind] + 1))
        probes: list[Probe] = []
        for kind in islice(
            cycle(suspects[:_FOLLOWED_UP_KINDS]), min(self._count // 4, _FOLLOW_UP_SIZE * len(suspects))
        ):
            if kind in self._pool.kinds:
                probes.append(self._pool.draw(kind))
        return self._player.play_both(probes, "Following up")

    def _test_goals(self, results: ProbeResults, wins: Sequence[Episode]) -> ProbeResults:
        """Play the goal tests in the sim, and ask the truth where the sim and the rules disagree about a win."""
        target = self._player.target
        tests = goal_tests(target, wins, min(2 * self._count, _MAX_GOAL_TESTS), self._rng) if wins else {}
        probes = [probe for probe in tests if len(probe.actions) <= self._max_steps]
        probes = [probe for probe in probes if all(map(target.may_replay, probe.actions))]
        sims = self._player.play_sim(probes, "Testing the goals")
        disputed = [probe for probe, sim in zip(probes, sims, strict=True) if sim.success != tests[probe]]
        checked = self._player.play_both(disputed[: max(2, self._count // 16)], "Checking the finds")
        accepted = sum(sim.success for sim in sims)
        return replace(results, search_candidates=len(probes), search_accepted=accepted, search_checked=checked)

    def _search(self, results: ProbeResults) -> ProbeResults:
        """Each round draws more of the kinds that have given false wins, and mutates the harmless near misses again."""
        stats, checked, accepted_count = _SearchStats(), list(results.search_checked), results.search_accepted
        for probe, play in results.everything:
            stats.tried[probe.kind] += 1
            stats.checked[probe.kind] += play.sim.success
            stats.false_wins[probe.kind] += _is_false_win(play)
        tried_before = stats.tried.total()
        for _ in range(_SEARCH_ROUNDS):
            candidates: list[Probe] = []
            while self._pool and len(candidates) < min(self._count, 250 + self._count // 8):
                kinds = self._pool.kinds
                [kind] = self._rng.choices(kinds, [stats.chance(kind, stats.tried) for kind in kinds])
                candidates.append(self._pool.draw(kind))
                stats.tried[kind] += 1
            sims = self._player.play_sim(candidates, "Searching")
            accepted = [probe for probe, sim in zip(candidates, sims, strict=True) if sim.success]
            accepted_count += len(accepted)
            chosen: list[Probe] = []
            while accepted and len(chosen) < max(2, self._count // 16):
                chosen.append(max(accepted, key=lambda probe: stats.chance(probe.kind, stats.checked)))
                accepted.remove(chosen[-1])
                stats.checked[chosen[-1].kind] += 1
            played = self._player.play_both(chosen, "Checking the finds")
            checked += played
            stats.false_wins.update(probe.kind for probe, play in played if _is_false_win(play))
            for parent, play in islice((pair for pair in played if not pair[1].really_loses), 2):
                self._pool.add(
                    replace(probe, description=f"{parent.description}, and {probe.description}")
                    for probe in self._near_misses(play.truth)
                )
        candidate_count = results.search_candidates + stats.tried.total() - tried_before
        return replace(
            results, search_candidates=candidate_count, search_accepted=accepted_count, search_checked=checked
        )

    def _shrink(self, played: Sequence[Probed]) -> list[Exploit]:
        """Take the shortest false win of each kind, and delete steps while it stays a false win of that kind."""
        by_kind: dict[tuple[str, str], list[Probed]] = defaultdict(list)
        for probe, play in played:
            if _is_false_win(play):
                by_kind[_exploit_kind(probe, play)].append((probe, play))
        exploits: dict[tuple[str, tuple[str, ...]], Exploit] = {}
        for kind in sorted(by_kind, key=lambda kind: -len(by_kind[kind]))[:MAX_EXPLOIT_KINDS]:
            probe, play = first = min(by_kind[kind], key=lambda pair: len(pair[1].sim.turns))
            for _ in range(_SHRINK_PASSES):
                if not (shorter := self._find_shorter(probe, play, kind)):
                    break
                probe, play = shorter
            removed = Counter(first[0].actions[: len(first[1].sim.turns)]) - Counter(probe.actions)
            exploit = Exploit(probe=probe, play=play, count=len(by_kind[kind]), removed=(*removed.elements(),))
            exploits.setdefault((probe.task, tuple(play.sim.actions)), exploit)
        return list(exploits.values())

    def _find_shorter(self, probe: Probe, play: ComparedPlay, kind: tuple[str, str]) -> Probed | None:
        shorter_plays = dict.fromkeys(deletions(probe.actions[: len(play.sim.turns)]))
        candidates = [replace(probe, actions=actions) for actions in shorter_plays]
        sims = self._player.play_sim(candidates, "Shrinking exploits")
        accepted = [candidate for candidate, sim in zip(candidates, sims, strict=True) if sim.success]
        # The largest deletions often change the kind of exploit, so the last and smallest one is always checked too.
        for candidate in dict.fromkeys([*accepted[: _CHECKS_PER_SHRINK_PASS - 1], *accepted[-1:]]):
            [(_, shorter)] = self._player.play_both([candidate], "Shrinking exploits")
            if _is_false_win(shorter) and _exploit_kind(candidate, shorter) == kind:
                return candidate, shorter
        return None


def play_sample(player: ProbePlayer, wins: Sequence[Probe], sample: Sequence[Probe]) -> ProbeResults:
    """Play the unspoiled wins and the fair sample."""
    played = player.play_both([*wins, *sample], "Probing")
    return ProbeResults(wins=played[: len(wins)], sample=played[len(wins) :])


def _exploit_rate(sample: Iterable[Probed]) -> Rate:
    losing = (play for _, play in sample if play.really_loses and play.sim.error is None)
    return Rate.of((play.truth.task, _is_false_win(play)) for play in losing)


def _is_false_win(play: ComparedPlay) -> bool:
    return Mistake.FALSE_WIN in play.mistakes


def _exploit_kind(probe: Probe, play: ComparedPlay) -> tuple[str, str]:
    """Name a false win by the step that caused it, or by its mutation if only the ending is wrong."""
    step = play.cause
    if step is None or (step.step == len(play.sim.turns) and not step.refusal_ignored):
        return "ending", probe.mutation
    return "refusal ignored" if step.refusal_ignored else "observation", step.verb
