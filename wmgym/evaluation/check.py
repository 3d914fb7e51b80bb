"""`wmgym check`: play the same tasks in both twins, and replay the sim's actions in the real env."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress
from functools import partial
from typing import Any, Literal

import gymnasium as gym

from wmgym.agents.loading import load_agent
from wmgym.core.episode import Episode
from wmgym.core.errors import ConfigError, EngineError, short_repr
from wmgym.core.protocols import WorldModel
from wmgym.core.records import digest_of
from wmgym.core.registry import make_target
from wmgym.core.rollout import CallbackAgent
from wmgym.core.target import AgentLike, Target
from wmgym.core.traits import AgentTraits, name_of
from wmgym.evaluation.accuracy import BATCH_SIZE, predict_steps
from wmgym.evaluation.journal import Journal, Progress, StageResult, resume_key_of
from wmgym.evaluation.metrics import TaskResult
from wmgym.evaluation.report import Comparison, Report
from wmgym.evaluation.sampling import DEFAULT_EPISODES, sample_tasks
from wmgym.models.loading import load_model
from wmgym.parallel.executor import EpisodeExecutor
from wmgym.parallel.jobs import ReplayJob, RolloutJob, RunContext


def consistency(
    target: str | Target,
    agent: str | AgentLike = "scripted",
    model: str | WorldModel = "bundled",
    episodes: int | Literal["all"] = DEFAULT_EPISODES,
    *,
    split: str | None = None,
    seed: int = 0,
    max_steps: int = 50,
    admissible_actions: bool = False,
    progress: Progress | None = None,
    play: Callable[[gym.Env[str, str]], object] | None = None,
    **options: Any,
) -> Report:
    """Measure how far a world model can be trusted.

    >>> consistency("ALFWorld", model="rules", episodes=1).consistency_ratio
    1.0

    Args:
        target: A registered name, or a `Target`.
        agent: An agent, its name, or a function of one transcript. The result means something only if the agent
            reads its observations.
        model: A world model, or a string that `load_model` accepts.
        episodes: How many tasks to sample from the split, or "all".
        split: The name of the split. The default is the target's first split.
        seed: The seed of the task sample.
        max_steps: The step limit of each episode.
        admissible_actions: Whether the agent is shown the valid actions.
        progress: Called with the label of a stage, its number of finished episodes, and its total.
        play: A function that plays one episode in the env that it is given. Pass it instead of `agent`.
        **options: `out`, `resume`, `workers` and `ray` as in `compare`, and the target's options, such as `data`.
    """
    if play is not None and agent != "scripted":
        raise ConfigError("pass either agent= or play=, not both")
    options |= {"split": split, "max_steps": max_steps, "admissible_actions": admissible_actions}
    agents = [agent if play is None else CallbackAgent(play)]
    return compare(target, agents, [model], episodes, seed=seed, progress=progress, **options).reports[0]


def compare(
    target: str | Target,
    agents: Sequence[str | AgentLike | CallbackAgent] = ("scripted",),
    models: Sequence[str | WorldModel] = ("bundled",),
    episodes: int | Literal["all"] = DEFAULT_EPISODES,
    *,
    split: str | None = None,
    seed: int = 0,
    max_steps: int = 50,
    admissible_actions: bool = False,
    progress: Progress | None = None,
    out: str | os.PathLike[str] | None = None,
    resume: bool = False,
    workers: int | None = None,
    ray: str | None = None,
    **options: Any,
) -> Comparison:
    """Check each model with each agent, on the same tasks. `consistency` describes the other arguments.

    >>> comparison = compare("WebShop", ["scripted", "explorer"], episodes=1)
    >>> [report.agent for report in comparison.reports]
    ['scripted', 'explorer']

    Args:
        agents: A list of agents or their names.
        models: A list of world models or model strings.
        out: A folder. Each episode is written to it as soon as the episode ends.
        resume: Whether to continue the run that is stored in `out`.
        workers: The number of worker processes that play the episodes.
        ray: The address of a Ray cluster that plays the episodes.
        **options: The target's options, such as `data`.
    """
    for name, value in (("agents", agents), ("models", models)):
        if not isinstance(value, list | tuple) or not value:
            raise ConfigError(f"{name} must be a list with at least one item, got {short_repr(value)}")
    env_options = {"split": split, "max_steps": max_steps, "admissible_actions": admissible_actions}
    target = make_target(target, **options)
    target.split(split)  # A wrong split fails before the slow load of a model.
    with closing(target), closing(Journal(out, resume=resume, progress=progress)) as journal:
        loaded_agents = [agent if isinstance(agent, CallbackAgent) else load_agent(agent, target) for agent in agents]
        loaded_models = [load_model(model, target=target) for model in models]
        run_context = RunContext(target, env_options, loaded_agents, loaded_models)
        with closing(EpisodeExecutor(run_context, workers, ray)) as executor:
            return _Check(executor, journal, episodes, seed).run()


class _Check:
    """One run of `compare`. Each agent goes through five stages, which all play the same tasks.

    | Stage | What happens | What it measures |
    |---|---|---|
    | sim | The agent plays in the sim env of each model. | WM |
    | real | The agent plays in the real env. | Real |
    | control | The real actions are replayed in a second real env. | whether the engine is deterministic |
    | replay | The sim actions are replayed in the real env. | W2R, false successes, free-running match |
    | guesses | Each model predicts each real step, given the real history. | exact match |

    The journal stores each stage in a file that is named after the stage, the agent and the model: `sim-1-2.jsonl`.
    """

    def __init__(self, executor: EpisodeExecutor, journal: Journal, episodes: int | Literal["all"], seed: int) -> None:
        self._executor, self._context, self._journal = executor, executor.run_context, journal
        self._real_env = self._context.real()
        self._tasks, self._playable_share = sample_tasks(self._real_env, self._context.agents, episodes, seed)

    def run(self) -> Comparison:
        agents = self._context.agents
        self._journal.begin(
            self._context.target,
            engine=self._real_env.engine.version,
            options=dict(self._context.env_options) | {"split": self._real_env.split},
            tasks=digest_of(list(self._tasks.items())),
            agents=[resume_key_of(agent) for agent in agents],
            models=[resume_key_of(model) for model in self._context.models],
        )
        if not self._executor.remote:  # Workers load their tasks themselves, in parallel.
            self._load_tasks()
        reports = tuple(report for index in range(len(agents)) for report in self._check_agent(index))
        return Comparison(reports=reports, agents=len(agents))

    def _load_tasks(self) -> None:
        """Build each scenario now, so that a damaged task file is found before the long wait."""
        for done, task in enumerate(self._tasks.values(), start=1):
            with suppress(EngineError):
                self._context.target.scenario(task)
            self._journal.progress("Loading the tasks", done, len(self._tasks))

    def _check_agent(self, agent_index: int) -> Iterator[Report]:
        """Run the five stages for one agent, and yield one report per model."""
        target, agent, models = self._context.target, self._context.agents[agent_index], self._context.models
        sim_envs = 1 if isinstance(agent, CallbackAgent) else min(len(self._tasks), BATCH_SIZE)
        sims = [
            self._play(self._stage("sim", "Playing the sim", agent_index, i), RolloutJob(agent_index, i, sim_envs))
            for i in range(len(models))
        ]
        real = self._play(self._stage("real", "Playing for real", agent_index), RolloutJob(agent_index))
        controls = self._replay(self._stage("control", "Replaying real play", agent_index), real.episodes)
        for i, (model, sim) in enumerate(zip(models, sims, strict=True)):
            replays = self._replay(self._stage("replay", "Replaying the sim", agent_index, i), sim.episodes, controls)
            stage = self._stage("guesses", "Scoring steps", agent_index, i)
            predictions = predict_steps(
                model, target, real.episodes, journal=self._journal, stage=stage, executor=self._executor
            )
            results = tuple(
                TaskResult(real=real.episodes[task], sim=sim.episodes[task], replay=replays[task], control=control)
                for task, control in enumerate(controls)
            )
            yield Report(
                target=target.name,
                split=self._real_env.split,
                model=name_of(model),
                agent=name_of(agent),
                engine=self._real_env.engine.version,
                trials=results,
                guesses=tuple(predictions),
                real_steps_per_s=real.steps_per_s,
                sim_steps_per_s=sim.steps_per_s,
                sim_envs=sim_envs,
                agent_reads=AgentTraits(agent).reads_observations,
                agent_covers=self._playable_share,
                tool_world=any(target.is_tool_world(episode.scenario) for episode in sim.episodes),
            )

    def _play(self, stage: tuple[str, str], job: RolloutJob) -> StageResult:
        items = {seed: (task, seed) for seed, task in self._tasks.items()}
        return self._journal.run_stage(*stage, items, partial(self._executor.run, job))

    def _replay(
        self, stage: tuple[str, str], episodes: Sequence[Episode], earlier_replays: Sequence[Episode] = ()
    ) -> list[Episode]:
        """Replay each episode in the real env. An earlier replay is reused if it ran the same actions."""
        earlier_by_seed = {replay.seed: replay for replay in earlier_replays}
        items = {episode.seed: (episode, earlier_by_seed.get(episode.seed)) for episode in episodes}
        errored = {episode.seed for episode in episodes if episode.error}
        run = partial(self._executor.run, ReplayJob())
        return self._journal.run_stage(*stage, items, run, do_not_store=errored).episodes

    def _stage(self, name: str, label: str, agent_index: int, model_index: int | None = None) -> tuple[str, str]:
        """Return a stage's file name and progress label, with the numbers of the agent and the model (from 1)."""
        name += f"-{agent_index + 1}"
        if len(self._context.agents) > 1:
            label += f", agent {agent_index + 1}"
        if model_index is not None:
            name += f"-{model_index + 1}"
            if len(self._context.models) > 1:
                label += f", model {model_index + 1}"
        return name, label
