"""Episodes as a small model is taught them: with symbols, with branches, and with the facts that each step changed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from wmgym.core.episode import Episode
from wmgym.core.errors import ConfigError
from wmgym.core.play_tree import Node, PlayTree
from wmgym.core.records import Outcome, Scenario, Turn, model_turns
from wmgym.core.registry import make_target
from wmgym.core.target import Target
from wmgym.prompts.episode_tokenizer import ContextConfig

AddBranches = Callable[[PlayTree, Episode], None]
"""Plays more actions in a tree that holds one episode."""


class Step(NamedTuple):
    """A turn with symbols, the number of turns before it on its path, and the text of its scratchpad."""

    turn: Turn
    depth: int
    facts: str = ""


class Play(NamedTuple):
    """A tree of steps, written out depth first."""

    scenario: Scenario
    steps: list[Step]


@dataclass(frozen=True, kw_only=True)
class PlayBuilder:
    """Turns episodes into plays.

    Attributes:
        target_of: Returns the target of a name. It is called only for a scratchpad or for branches, which need rules.
        key: Tells this builder's plays from those of another in a cache.
    """

    target_of: Callable[[str], Target] = make_target
    add_branches: AddBranches | None = None
    key: str = ""

    def build(self, episodes: Sequence[Episode], config: ContextConfig, *, branch: bool = False) -> Play:
        """Merge episodes of one scenario into a play. A model without history gets each turn at depth 0."""
        first, add_branches = episodes[0], self.add_branches if branch else None
        scenario = first.scenario
        if not config.history:
            if add_branches:
                raise ConfigError(f"branches (--branches) need a model with history, and {first.target}'s has none")
            return Play(scenario, [Step(turn, 0) for episode in episodes for [turn] in config.examples(episode)])
        tree = PlayTree(self.target_of(first.target), scenario) if config.scratchpad or add_branches else None
        root = tree.root if tree else Node()
        for episode in episodes:
            node = root
            for turn in model_turns(episode.turns):
                if turn.action not in node.children:
                    node.children[turn.action] = turn, tree.step(node, turn.action)[1] if tree else Node()
                node = node.children[turn.action][1]
        if tree and add_branches:
            add_branches(tree, first)
        symbols = config.symbols_of(scenario)
        list_facts = tree.rules.facts if tree and config.scratchpad else lambda state: ()
        steps, known = [], set(list_facts(root.state))
        # The episode's own turn comes last among its siblings, so that a row that is cut loses only its end.
        waiting = [(turn, node, 0, known) for turn, node in root.children.values()]
        while waiting:
            turn, node, depth, known = waiting.pop()
            facts = list_facts(node.state) if turn.outcome == Outcome.ONGOING else ()
            changed = "".join(fact for fact in facts if fact not in known)
            steps.append(Step(symbols.encode_turn(turn), depth, symbols.encode(changed)))
            known = set(facts)
            waiting += [(turn, child, depth + 1, known) for turn, child in node.children.values()]
        return Play(scenario, steps)
