"""Plays of one task as a tree, in which plays that begin alike share their first steps."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from wmgym.core.errors import EngineError, reraise_as
from wmgym.core.records import Outcome, Scenario, Turn
from wmgym.core.target import Target
from wmgym.core.true_state import require_rules


@dataclass(eq=False)
class Node:
    """A state of the rules, and the turn and the next node of each action that has been played in it."""

    state: Any = None
    children: dict[str, tuple[Turn, Node]] = field(default_factory=dict)


class PlayTree:
    """Plays actions in the rules of one task.

    Attributes:
        steps: How many steps the rules have run.
    """

    def __init__(self, target: Target, scenario: Scenario) -> None:
        self.target, self.scenario, self.rules, self.steps = target, scenario, require_rules(target), 0
        with self._rules_errors():
            self.root = Node(self.rules.start(scenario))

    def play(self, actions: Iterable[str], node: Node | None = None) -> Iterator[tuple[Turn, Node]]:
        """Add these actions after `node` or the root, and yield each step up to an ending. Skip screened actions."""
        node = node or self.root
        for action in actions:
            if self.target.screen(action) is None:
                if action not in node.children:
                    node.children[action] = self.step(node, action)
                turn, node = node.children[action]
                yield turn, node
                if turn.outcome != Outcome.ONGOING:
                    return

    def step(self, node: Node, action: str) -> tuple[Turn, Node]:
        """Run one action without adding it to the tree."""
        self.steps += 1
        with self._rules_errors():
            state, observation = self.rules.step(node.state, action)
            return Turn(action=action, observation=observation, outcome=self.rules.outcome(state)), Node(state)

    def _rules_errors(self) -> reraise_as:
        return reraise_as(EngineError, f"the rules of {self.target.name} failed")
