"""The stages of `wmgym check`. For each agent, they all play the same tasks.

| Stage | What happens | What it measures |
|---|---|---|
| sim | The agent plays in the sim env of each model. | WM |
| real | The agent plays in the truth. | Real |
| control | Those actions are replayed in a second real env. | whether the engine is deterministic |
| replay | The sim's actions are replayed in the truth. | W2R, false successes, faithful episodes |
| guesses | Each model predicts each real step, given the real history. | exact match, masked match |
| probes | Near misses of the real wins are played in both. See `probes.py`. | the exploit rate |

The two baselines then go through the same stages as a model. Logged play has no agent, so its actions are simply played
in both twins. The journal stores each stage in a file named after the stage, the agent and the model: `sim-1-2.jsonl`.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import zip_longest
from random import Random
from typing import Literal

from wmgym.core.episode import Episode
from wmgym.core.errors import EngineError, WmgymError
from wmgym.core.records import digest_of
from wmgym.core.rollout import CallbackAgent, rollout
from wmgym.core.target import has_engine
from wmgym.core.traits import AgentTraits, Traits, name_of
from wmgym.core.true_state import rules_are_exact
from wmgym.data.play_logs import LoggedPlay, PlayLog
from wmgym.evaluation.accuracy import BATCH_SIZE, NOT_PLAYED, counts_for_verdict, model_steps, predict_steps
from wmgym.evaluation.advice import group_divergences
from wmgym.evaluation.baselines import make_baselines
from wmgym.evaluation.journal import Journal, StageResult, resume_key_of
from wmgym.evaluation.metrics import TaskResult
from wmgym.evaluation.plays import ComparedPlay, PlayRequest, SimJob, TruthJob
from wmgym.evaluation.probes import DEFAULT_PROBES, ProbePlayer, Prober, play_sample, shorten_wins
from wmgym.evaluation.report import Report
from wmgym.evaluation.resume import FrozenExecutor, agent_has_changed, fingerprint_of, model_has_changed
from wmgym.evaluation.sampling import DEFAULT_EPISODES, sample_tasks
from wmgym.parallel.executor import EpisodeExecutor
from wmgym.parallel.jobs import ReplayJob, RolloutJob, RunContext

RECORDED = "the recorded episodes"
_MAX_PROBED_WINS = 200
_RULES_TASKS = 80
_NO_WINS_ADVICE = "Use an agent that wins some tasks. If real tools can write, pass reset=."


@dataclass(frozen=True, kw_only=True)
class _RealPlay:
    """One agent's play in the truth, or a log's. It is the same for every model.

    Attributes:
        agent: The agent's index, or `None` if the actions are fixed.
        played: False if the run stopped before this stage.
    """

    agent: int | None
    name: str
    stage: StageResult
    controls: Sequence[Episode] = ()
    played: bool = True


@dataclass
class Check:
    """One run of `wmgym check`.

    Attributes:
        probes: The size of the fair sample. `None` means the default, which is 0 for a prompted model.
    """

    executor: EpisodeExecutor
    journal: Journal
    seed: int = 0
    probes: int | None = None
    _probe_truths: dict[int, Episode] = field(default_factory=dict)

    @property
    def _context(self) -> RunContext:
        return self.executor.run_context

    def run_agents(self, episodes: int | Literal["all"]) -> list[Report]:
        """Let each agent play, and return one report per pair of agent and model."""
        context, real_env = self._context, self._context.real()
        tasks, playable_share = sample_tasks(real_env, context.agents, episodes, self.seed)
        self._begin(
            engine=real_env.engine.version,
            options=dict(context.env_options) | {"split": real_env.split},
            tasks=digest_of(list(tasks.items())),
            agents=[resume_key_of(agent) for agent in context.agents],
        )
        # Build each scenario now, so that a damaged task is found before the long wait. Workers build their own.
        for done, task in enumerate(() if self.executor.remote else tasks.values(), start=1):
            with suppress(EngineError):
                context.target.scenario(task)
            self.journal.progress("Loading the tasks", done, len(tasks))
        reports = (report for agent in range(len(context.agents)) for report in self._check_agent(agent, tasks))
        size = round(playable_share * len(real_env.tasks))
        return [
            replace(report, agent_covers=playable_share, split=real_env.split, split_size=size) for report in reports
        ]

    def run_log(self, log: PlayLog) -> list[Report]:
        """Play a log's actions in both twins, and return one report per model."""
        plays = [(play.task, play.actions) for play in log.plays]
        self._begin(engine=self._truth_name(), options=dict(self._context.env_options), log=digest_of(plays))
        stage = play_log(self.executor, self.journal, log.plays, "real-1")
        real = _RealPlay(agent=None, name=log.name, stage=stage)
        sims = [self._repeat_in_sim(real, model) for model in range(len(self._context.models))]
        return [replace(report, split=log.name, skipped_rows=(*log.skipped,)) for report in self._measure(real, sims)]

    def _begin(self, **settings: object) -> None:
        target, models = self._context.target, self._context.models
        self.journal.begin(target, **settings, models=[resume_key_of(model) for model in models])
        self.journal.check_models(models, partial(fingerprint_of, target=target), self._has_changed)
        if self.journal.frozen:
            self.executor = FrozenExecutor(self._context)

    def _has_changed(self) -> bool:
        """Return whether a model or an agent now answers differently from the episodes in the folder."""
        context = self._context
        for a, agent in enumerate(context.agents):
            for m, model in enumerate(context.models):
                stored = self.journal.stored(self._stage("sim", "", a, m)[0])
                if model_has_changed(model, context.target, stored, stored):
                    return True
                # Episodes do not store the admissible actions that an agent was shown.
                if not context.env_options.get("admissible_actions") and agent_has_changed(
                    agent, context.target, stored
                ):
                    return True
        return False

    def _check_agent(self, agent: int, tasks: dict[int, str]) -> list[Report]:
        context, name = self._context, name_of(self._context.agents[agent])
        sims = [self._play_sim(agent, model, tasks) for model in range(len(context.models))]
        if all(_can_only_fail(sim.episodes) for sim in sims):
            unplayed = [replace(episode, turns=(), model=None) for episode in sims[0].episodes]
            return self._measure(_RealPlay(agent=agent, name=name, stage=StageResult(unplayed, 0), played=False), sims)
        items = {seed: (task, seed) for seed, task in tasks.items()}
        run = partial(self.executor.run, RolloutJob(agent))
        stage = self.journal.run_stage(*self._stage("real", "Playing for real", agent), items, run)
        controls = self._replay(self._stage("control", "Replaying real play", agent), stage.episodes)
        played = any(episode.error != NOT_PLAYED for episode in stage.episodes)
        return self._measure(_RealPlay(agent=agent, name=name, stage=stage, controls=controls, played=played), sims)

    def _play_sim(self, agent: int, model: int, tasks: dict[int, str]) -> StageResult:
        job = RolloutJob(agent, model, self._sim_envs(agent, len(tasks)))

        def run(items: list[tuple[str, int]]) -> Iterator[Episode]:
            """Play the rest only if the first batch shows that the model and the agent can answer at all."""
            first = []
            for episode in self.executor.run(job, items[:BATCH_SIZE]):
                first.append(episode)
                yield episode
            if _can_only_fail(first):
                yield from (job.failed_episode(self._context, item, str(first[0].error)) for item in items[BATCH_SIZE:])
            elif items[BATCH_SIZE:]:
                yield from self.executor.run(job, items[BATCH_SIZE:])

        items = {seed: (task, seed) for seed, task in tasks.items()}
        return self.journal.run_stage(*self._stage("sim", "Playing the sim", agent, model), items, run)

    def _repeat_in_sim(self, real: _RealPlay, model: int) -> StageResult:
        """Play the real episodes' actions in a sim, which runs free."""
        items = {
            i: PlayRequest(key=i, task=episode.task, seed=episode.seed, actions=(*episode.actions,), truth=episode)
            for i, episode in enumerate(real.stage.episodes)
        }
        errored = {i for i, episode in enumerate(real.stage.episodes) if episode.error}
        run = partial(self.executor.run, SimJob(model))
        return self.journal.run_stage(*self._stage("sim", "Playing the sim", 0, model), items, run, errored)

    def _replay(
        self, stage: tuple[str, str], episodes: Sequence[Episode], earlier_replays: Sequence[Episode] = ()
    ) -> list[Episode]:
        """Replay each episode in the truth. An earlier replay is reused if it ran the same actions."""
        earlier_by_seed = {replay.seed: replay for replay in earlier_replays}
        items = {episode.seed: (episode, earlier_by_seed.get(episode.seed)) for episode in episodes}
        errored = {episode.seed for episode in episodes if episode.error}
        return self.journal.run_stage(*stage, items, partial(self.executor.run, ReplayJob()), errored).episodes

    def _measure(self, real: _RealPlay, sims: Sequence[StageResult]) -> list[Report]:
        """Score each model, probe it, and set the baselines beside it."""
        reports = [self._score(real, model, sim) for model, sim in enumerate(sims)]
        counts = [self._probe_count(model, report) for model, report in enumerate(reports)]
        wins = self._find_wins(real) if any(count for count, _ in counts) else []
        for model, (count, why_not) in enumerate(counts):
            player = self._probe_player(real, model) if count else None
            if player and wins:
                results = Prober(player, wins, count, self.seed, self._context.real().max_steps).run(
                    self._win_in_rules()
                )
                reports[model] = replace(reports[model], probe_results=results)
            elif player:
                why_not = "there was no win that is safe to replay, so nothing was probed", _NO_WINS_ADVICE
            report = reports[model]
            plays = [*report.compared, *(play for _, play in report.probe_results.everything)]
            groups = group_divergences(plays, [result.sim for result in report.trials], player)
            reports[model] = replace(report, why_no_probes=why_not, divergences=tuple(groups))
        baselines = self._score_baselines(real, reports)
        return [replace(report, baseline_reports=baselines) for report in reports]

    def _score(self, real: _RealPlay, model: int, sim: StageResult) -> Report:
        context, target, agent = self._context, self._context.target, real.agent or 0
        if real.agent is None:  # The truth has played these actions already.
            pairs = zip(real.stage.episodes, sim.episodes, strict=True)
            replays = [replace(truth, turns=truth.turns[: len(episode.turns) + 1]) for truth, episode in pairs]
        else:
            replays = self._replay(
                self._stage("replay", "Replaying the sim", agent, model), sim.episodes, real.controls
            )
        plays = zip_longest(real.stage.episodes, sim.episodes, replays, real.controls)
        results = [
            TaskResult(real=true, sim=played, replay=replay, control=control) for true, played, replay, control in plays
        ]
        tool_world = any(target.is_tool_world(episode.scenario) for episode in sim.episodes)
        compared = [ComparedPlay.of(target, result.replay, result.sim) for result in results]
        if real.agent is None:
            results = [replace(each, replay=_cut(each.replay, len(each.sim.turns))) for each in results]
        stored = [i for i, result in enumerate(results) if result.was_played(real.played)] or range(len(results))
        stage = self._stage("guesses", "Scoring steps", agent, model)
        predictions = predict_steps(
            context.models[model],
            target,
            real.stage.episodes,
            journal=self.journal,
            stage=stage,
            executor=self.executor,
            every_source=True,
        )
        return Report(
            target=target.name,
            split="",
            model=name_of(context.models[model]),
            agent=real.name,
            engine=self._truth_name(),
            truth=context.truth if has_engine(target) or context.truth == "rules" else "recorded",
            trials=tuple(results[i] for i in stored),
            compared=tuple(compared[i] for i in stored),
            guesses=tuple(model_steps(predictions, tool_world)),
            verdict_steps=tuple(step for step in predictions if counts_for_verdict(step, tool_world)),
            real_steps_per_s=real.stage.steps_per_s,
            sim_steps_per_s=sim.steps_per_s,
            sim_envs=self._sim_envs(real.agent, len(results)),
            agent_reads=real.agent is None or AgentTraits(context.agents[agent]).reads_observations,
            tool_world=tool_world,
            has_rules=self._rules_are_exact(real),
            live_agent=real.agent is not None,
            played_real=real.played,
            frozen=self.journal.frozen,
        )

    def _probe_count(self, model: int, report: Report) -> tuple[int, tuple[str, str] | None]:
        """Return the size of a model's fair sample. If it is 0, also return the reason and the remedy."""
        if self.journal.frozen:
            return 0, ("no probes were played with the model of this folder", "Check today's model in a new folder.")
        if report.truth == "recorded":
            return 0, ("probes need an engine or rules", "Use the observations, but do not trust the rewards.")
        if self.probes == 0 or not any(step.predicted for step in report.verdict_steps):
            return 0, ("no probes were played", "Run the check with probes (--probes).")
        if self.probes is None and Traits(self._context.models[model]).usage:
            reason = "no probes were played, because this model's calls cost money or come from a cache"
            return 0, (reason, "To look for false wins, pass --probes 100, which costs up to 1,000 sim plays.")
        return self.probes or DEFAULT_PROBES[self._context.truth], None

    def _probe_player(self, real: _RealPlay, model: int) -> ProbePlayer:
        stage = self._stage("", "", real.agent or 0, model)
        return ProbePlayer(self.executor, self.journal, model, self._probe_truths, stage)

    def _find_wins(self, real: _RealPlay) -> list[Episode]:
        """Return one winning play per task. If the agent has won few, the target's own agents try its other tasks."""
        wins = {episode.task: episode for episode in reversed(real.stage.episodes) if episode.success}
        agents = self._context.target.agents()
        for name in ("scripted", "expert"):
            if name in agents and name != real.name and len(wins) < DEFAULT_EPISODES:
                covers = AgentTraits(agents[name]).covers or (lambda task: True)
                seeds = {e.task: e.seed for e in real.stage.episodes if e.task not in wins and covers(e.task)}
                jobs = list(seeds.items())[: DEFAULT_EPISODES - len(wins)]
                items = {seed: (task, seed) for task, seed in jobs}
                run = partial(rollout, self._context.real(), agents[name])
                if items:
                    with self._context.real().only_replayable():
                        stage = self.journal.run_stage(f"wins-{name}", f"Finding wins with {name}", items, run)
                    wins |= {episode.task: episode for episode in stage.episodes if episode.success}
        safe = (win for win in wins.values() if all(map(self._context.target.may_replay, win.actions)))
        chosen = sorted(safe, key=lambda episode: digest_of(self.seed, episode.task))[:_MAX_PROBED_WINS]
        return shorten_wins(self._probe_player(real, 0), chosen)

    def _win_in_rules(self) -> list[Episode]:
        """Let `scripted` play further tasks in the rules, which is cheap, so that the search meets every task type."""
        agent = self._context.target.agents().get("scripted")
        if self._context.target.rules is None or agent is None:
            return []
        env = self._context.real("rules")
        covers = AgentTraits(agent).covers or (lambda task: True)
        jobs = [(task, seed) for seed, task in enumerate(env.tasks) if covers(task)]
        jobs = Random(self.seed).sample(jobs, min(_RULES_TASKS, len(jobs)))
        wins = (episode for episode in rollout(env, agent, jobs) if episode.success)
        return [win for win in wins if rules_are_exact(self._context.target, [win.scenario])]

    def _rules_are_exact(self, real: _RealPlay) -> bool:
        started = (episode.scenario for episode in real.stage.episodes if episode.scenario.observation)
        try:
            return rules_are_exact(self._context.target, started)
        except WmgymError:  # The rules cannot open an imported log of an unknown task.
            return False

    def _score_baselines(self, real: _RealPlay, reports: Sequence[Report]) -> tuple[Report, ...]:
        """Put the baselines through the same stages. Only the target's own agents play in them, as those are free."""
        context, target = self._context, self._context.target
        verbs = {step.verb for report in reports for step in report.verdict_steps}
        if not verbs:
            return ()
        models = make_baselines(context, real.name, real.stage.episodes, verbs)
        truth = "rules" if self._rules_are_exact(real) else context.truth
        probed = max((report.probe_results for report in reports), key=lambda results: len(results.sample))
        unsafe = not all(target.may_replay(action) for episode in real.stage.episodes for action in episode.actions)
        if self.journal.frozen or unsafe or real.name not in target.agents():
            real = replace(real, agent=None, controls=())
        scored = []
        with closing(
            EpisodeExecutor(RunContext(target, context.env_options, context.agents, models, truth))
        ) as executor:
            check = Check(executor, Journal(None), _probe_truths=self._probe_truths)
            for model in range(len(models)):
                self.journal.progress("Scoring the baselines", model, len(models))
                if real.agent is None:
                    sim = check._repeat_in_sim(real, model)
                else:
                    sim = check._play_sim(real.agent, model, {e.seed: e.task for e in real.stage.episodes})
                wins, sample = ([probe for probe, _ in played] for played in (probed.wins, probed.sample))
                results = play_sample(check._probe_player(real, model), wins, sample)
                scored.append(replace(check._score(real, model, sim), probe_results=results))
        self.journal.progress("Scoring the baselines", len(models), len(models))
        return tuple(scored)

    def _truth_name(self) -> str:
        context = self._context
        return context.real().engine.version if has_engine(context.target) or context.truth == "rules" else RECORDED

    def _sim_envs(self, agent: int | None, episodes: int) -> int:
        if agent is not None and isinstance(self._context.agents[agent], CallbackAgent):
            return 1
        return min(episodes, BATCH_SIZE)

    def _stage(self, name: str, label: str, agent: int, model: int | None = None) -> tuple[str, str]:
        """Return a stage's file name and progress label, with the numbers of the agent and the model (from 1)."""
        name += f"-{agent + 1}"
        if len(self._context.agents) > 1:
            label += f", agent {agent + 1}"
        if model is not None:
            name += f"-{model + 1}"
            if len(self._context.models) > 1:
                label += f", model {model + 1}"
        return name, label


def play_log(executor: EpisodeExecutor, journal: Journal, plays: Sequence[LoggedPlay], name: str) -> StageResult:
    """Return the true episode of each logged play. A play that is a whole episode is taken as it was recorded."""
    items = {
        i: PlayRequest(key=i, task=play.task, seed=i, actions=play.actions)
        for i, play in enumerate(plays)
        if play.episode is None
    }
    stage = StageResult([], 0.0)
    if items:
        stage = journal.run_stage(name, "Playing the log for real", items, partial(executor.run, TruthJob()))
    played = iter(stage.episodes)
    return replace(stage, episodes=[play.episode or next(played) for play in plays])


def _cut(episode: Episode, length: int) -> Episode:
    return replace(episode, turns=episode.turns[:length])


def _can_only_fail(episodes: Sequence[Episode]) -> bool:
    """Return whether the model or the agent failed in every episode before the model had answered once, as on a 401."""
    return len(episodes) > 1 and all(
        (episode.error or "").startswith(("ModelError", "AgentError"))
        and all(turn.source != "model" for turn in episode.turns)
        for episode in episodes
    )
