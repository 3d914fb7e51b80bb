"""Branches: other actions that an agent could have played in a training episode, answered by the rules.

A branch shares the scenario and the history with its episode, so it costs few tokens. It also shows the model the same
action with another answer, and lets it see many endings where an episode has only one.
"""

import warnings
from collections import defaultdict, deque
from collections.abc import Sequence
from functools import partial
from random import Random

from wmgym.core.episode import Episode
from wmgym.core.play_tree import Node, PlayTree
from wmgym.core.records import Outcome, Turn
from wmgym.core.rules import lists_actions
from wmgym.evaluation.matching import verb_of
from wmgym.evaluation.play_styles import SYNONYMS

_TRIES_PER_BRANCH = 4
_ENDINGS_PER_WIN = 2
_REMEMBERED_PER_VERB = 64
_KEEP_REPEATED, _KEEP_REFUSED = 0.1, 0.35
"""The chance of keeping a step that the episode already has, and a step that is refused."""


class Brancher:
    """Adds about `count` steps to each episode."""

    def __init__(self, count: int, seed: int) -> None:
        self._count, self._seed = count, seed
        self._remembered: dict[tuple[str, str], deque[str]] = defaultdict(partial(deque, maxlen=_REMEMBERED_PER_VERB))

    def add_branches(self, tree: PlayTree, episode: Episode) -> None:
        """Add branches to a tree that holds only this episode."""
        if not (steps := list(tree.play(turn.action for turn in episode.turns if not turn.screened))):
            return
        rng, target = Random(f"{self._seed} {episode.task} {episode.seed} {episode.agent}"), tree.target
        turns, nodes = [turn for turn, _ in steps], [tree.root, *(node for _, node in steps[:-1])]
        accepted = [turn.action for turn in turns if not target.is_refusal(turn.observation)] or [turns[0].action]
        for _ in range(_ENDINGS_PER_WIN if episode.success else 0):
            # The last steps of a win mostly lose if they come early, although they look the same.
            list(tree.play(accepted[-rng.randint(1, 3) :], rng.choice(nodes)))
        seen, wanted = {(turn.action, turn.observation) for turn in turns}, self._count
        by_verb = _group_by_verb(accepted)
        for _ in range(self._count * _TRIES_PER_BRANCH):
            step = rng.randrange(len(nodes))
            with warnings.catch_warnings(action="ignore", category=UserWarning):  # The action may be wrong on purpose.
                action = target.command(tree.scenario, self._draw(tree, nodes[step], turns[step], by_verb, rng))
            if action not in nodes[step].children and target.screen(action) is None:
                turn, node = tree.step(nodes[step], action)
                chance = _KEEP_REFUSED if target.is_refusal(turn.observation) else 1
                if (action, turn.observation) in seen:
                    chance = _KEEP_REPEATED
                if turn.outcome != Outcome.ONGOING or rng.random() < chance:
                    nodes[step].children[action] = turn, node
                    seen.add((action, turn.observation))
                    if not (wanted := wanted - 1):
                        break
        for actions in by_verb:
            self._remembered[target.name, verb_of(actions[0])].append(rng.choice(actions))

    def _draw(self, tree: PlayTree, node: Node, played: Turn, by_verb: Sequence[Sequence[str]], rng: Random) -> str:
        """Draw an action of this episode, a valid action, an action of another episode, or a rewording."""
        roll = rng.random()
        if (roll < 0.15 or roll > 0.55) and (action := tree.rules.draw_action(node.state, rng)):
            return action
        if roll < 0.15 and lists_actions(tree.rules) and (valid := tree.rules.admissible_actions(node.state)):
            return rng.choice(rng.choice(_group_by_verb(valid)))
        if 0.15 <= roll < 0.22:
            return rng.choice(self._remembered[tree.target.name, verb_of(played.action)] or [played.action])
        if 0.22 <= roll < 0.34:
            return _reword(played.action, rng)
        return rng.choice(rng.choice(by_verb))


def _group_by_verb(actions: Sequence[str]) -> list[list[str]]:
    groups = defaultdict(list)
    for action in actions:
        groups[action.partition(" ")[0]].append(action)
    return list(groups.values())


def _reword(action: str, rng: Random) -> str:
    """Say an action with synonyms, with an article, or without one of its words."""
    words, roll = action.split(), rng.random()
    place = rng.randint(1, max(1, len(words) - 1))
    if roll < 0.15:
        return " ".join([*words[:place], "the", *words[place:]])
    if roll < 0.45:
        return " ".join([*words[:place], *words[place + 1 :]])
    reworded = f" {action} "
    for group in SYNONYMS:
        if (used := [word for word in group if f" {word} " in f" {action} "]) and rng.random() < 0.8:
            reworded = reworded.replace(f" {max(used, key=len)} ", f" {rng.choice(group)} ", 1)
    return reworded.strip()
