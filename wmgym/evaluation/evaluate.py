"""The stages of `wmgym eval`: get real episodes, and let the model and the baselines predict their steps."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Literal

from wmgym.core.episode import Episode
from wmgym.core.errors import ConfigError
from wmgym.core.protocols import WorldModel
from wmgym.core.records import History, digest_of
from wmgym.core.target import Target, has_engine
from wmgym.core.traits import ModelTraits, name_of
from wmgym.data.importing import IMPORTED
from wmgym.data.play_logs import PlayLog
from wmgym.evaluation.baselines import make_baselines
from wmgym.evaluation.journal import FROZEN_NOTE, Journal, resume_key_of
from wmgym.evaluation.resume import FrozenExecutor, agent_has_changed, fingerprint_of, model_has_changed
from wmgym.evaluation.sampling import sample_tasks
from wmgym.evaluation.scores import Evaluation
from wmgym.evaluation.stages import play_log
from wmgym.parallel.executor import EpisodeExecutor
from wmgym.parallel.jobs import RolloutJob


def prepare_log(log: PlayLog, target: Target, model: WorldModel, max_steps: int) -> int:
    """Decide which plays are replayed and which are scored as recorded. Return a step limit that cuts none of them.

    Rows of actions are replayed in the real env, and so are imported logs of known tasks, which lack the hidden state.
    """
    if has_engine(target) or target.rules:
        imported = any(play.episode and play.episode.engine == IMPORTED for play in log.plays)
        log.keep_playable(target, keep_unknown=not (imported and ModelTraits(model).needs_hidden_state))
    elif not all(play.episode for play in log.plays):
        raise ConfigError(f"{target.name} has no real engine to play actions in; pass a file from `wmgym import`")
    log.require_plays()
    return max(max_steps, *(len(play.actions) for play in log.plays))


def run_evaluation(
    executor: EpisodeExecutor, journal: Journal, log: PlayLog | None, episodes: int | Literal["all"], seed: int
) -> tuple[Evaluation, Sequence[Episode]]:
    """Score the context's model on a log, or else on its agent's play. Also return the real episodes."""
    context = executor.run_context
    target, [model] = context.target, context.models
    begin = partial(journal.begin, target, model=resume_key_of(model))
    if context.truth == "rules":
        begin = partial(begin, truth="rules")
    if log:
        recorded = [play.episode for play in log.plays if play.episode]
        digests: list[object] = [(each.scenario.digest, History.of(each.turns).digest) for each in recorded]
        begin(episodes=digest_of(digests + [(play.task, play.actions) for play in log.plays if not play.episode]))
    else:
        tasks, _ = sample_tasks(context.real(), context.agents, episodes, seed)
        begin(
            agent=resume_key_of(context.agents[0]), tasks=digest_of(tasks), max_steps=context.env_options["max_steps"]
        )

    def has_changed() -> bool:
        stored = {episode.seed: episode for episode in journal.stored("real")}
        # The stored predictions are numbered by their place in the list of real episodes.
        real = [play.episode for play in log.plays] if log else [stored.get(task_seed) for task_seed in tasks]
        pairs = [(episode, guess) for guess in journal.stored("guesses") if (episode := real[guess.seed])]
        if model_has_changed(model, target, [episode for episode, _ in pairs], [guess for _, guess in pairs]):
            return True
        return any(agent_has_changed(agent, target, list(stored.values())) for agent in context.agents)

    journal.check_models([model], partial(fingerprint_of, target=target), has_changed)
    notes = [f"Skipped {row}" for row in log.skipped] if log else []
    if journal.frozen:
        executor = FrozenExecutor(context)
        notes.append(FROZEN_NOTE)
    if log:
        real = play_log(executor, journal, log.plays, "real").episodes
    else:
        items = {task_seed: (task, task_seed) for task_seed, task in tasks.items()}
        real = journal.run_stage("real", "Playing for real", items, partial(executor.run, RolloutJob(0))).episodes
    evaluation = Evaluation.of(model, target, real, journal, executor)
    verbs = {step.verb for step in evaluation.verdict_steps}
    baselines = make_baselines(context, name_of(context.agents[0]) if context.agents else "", real, verbs)
    scored = tuple(Evaluation.of(baseline, target, real) for baseline in baselines) if verbs else ()
    return replace(evaluation, baselines=scored, warnings=tuple(notes)), real
