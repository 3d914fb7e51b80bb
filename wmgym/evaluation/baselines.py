"""World models that understand nothing. A model's figures mean something only if they are better than these."""

from __future__ import annotations

import json
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from random import Random

from wmgym.core.episode import Episode
from wmgym.core.errors import WmgymError
from wmgym.core.records import Outcome, Prediction, Query, model_turns
from wmgym.core.rollout import rollout
from wmgym.evaluation.matching import verb_of
from wmgym.parallel.jobs import RunContext

_Reply = tuple[str, Outcome, str]
"""An observation, an outcome, and a patch as JSON."""
_ANY_ACTION = None


class LookupModel:
    """Gives the commonest reply in other tasks' episodes. It never uses an episode of the task that it is asked about.

    Args:
        by_action: Look up the commonest reply to the same action. If false, or for a new action, reply to every
            action with the commonest reply of all.
        verbs: The kinds of action that reach a model. Replies that the target computes itself are left out.
    """

    concurrent = True

    def __init__(self, name: str, episodes: Iterable[Episode], verbs: Collection[str], *, by_action: bool) -> None:
        self.name, self._by_action = name, by_action
        self._counts: dict[str | None, Counter[_Reply]] = defaultdict(Counter)
        self._task_counts: dict[tuple[str, str | None], Counter[_Reply]] = defaultdict(Counter)
        self._chosen: dict[tuple[str, str | None], _Reply | None] = {}
        for episode in episodes:
            for turn in model_turns(turn for turn in episode.turns if verb_of(turn.action) in verbs):
                reply = turn.observation, turn.outcome, json.dumps(turn.patch)
                for action in (turn.action, _ANY_ACTION):
                    self._counts[action][reply] += 1
                    self._task_counts[episode.task, action][reply] += 1

    def predict(self, queries: Sequence[Query]) -> list[Prediction]:
        """Return one prediction per query."""
        predictions = []
        for query in queries:
            task = query.scenario.task
            reply = self._commonest(task, query.action) if self._by_action else None
            observation, outcome, patch = reply or self._commonest(task, _ANY_ACTION) or ("", Outcome.ONGOING, "[]")
            predictions.append(Prediction(observation=observation, outcome=outcome, patch=tuple(json.loads(patch))))
        return predictions

    def _commonest(self, task: str, action: str | None) -> _Reply | None:
        if action not in self._counts:
            return None
        if (task, action) not in self._chosen:
            counts = self._counts[action] - self._task_counts.get((task, action), Counter())
            self._chosen[task, action] = counts.most_common(1)[0][0] if counts else None
        return self._chosen[task, action]


def make_baselines(
    run_context: RunContext, agent_name: str, episodes: Sequence[Episode], verbs: Collection[str]
) -> list[LookupModel]:
    """Return the constant reply and the table, built from these episodes and from the target's `baseline_tasks`."""
    episodes = [*episodes, *_play_training_tasks(run_context, agent_name)]
    return [
        LookupModel("constant", episodes, verbs, by_action=False),
        LookupModel("table", episodes, verbs, by_action=True),
    ]


def _play_training_tasks(run_context: RunContext, agent_name: str) -> list[Episode]:
    """Only the target's own agents play here, because a user's agent may cost money."""
    target = run_context.target
    agents = target.agents() if target.baseline_tasks else {}
    agent = agents.get(agent_name) or agents.get("scripted")
    if agent is None:
        return []
    try:
        tasks = target.split(target.training_split)[1]
        chosen = Random(0).sample(tasks, min(target.baseline_tasks, len(tasks)))
        truth = run_context.cheapest_truth(chosen)
    except WmgymError:  # Stored episodes can be scored without the engine, and a user's data may have no such split.
        return []
    jobs = [(task, seed) for seed, task in enumerate(chosen)]
    return list(rollout(truth, agent, jobs))


def describe_best_baseline(masked_matches: Mapping[str, float | None]) -> str:
    """Return the warning for a model that does not beat its baselines."""
    name = max(masked_matches, key=lambda name: masked_matches[name] or 0)
    baseline = "a constant reply" if name == "constant" else "a table of the commonest reply to each action"
    return f"The model does not beat {baseline}, whose masked match is {masked_matches[name] or 0:.1%}."
