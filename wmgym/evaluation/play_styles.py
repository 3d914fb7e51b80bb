"""Seeded play for testing a target's rules. Actions are chosen in the rules alone, so choosing them needs no engine."""

from __future__ import annotations

import re
import string
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from random import Random

from wmgym.core.errors import ConfigError, ModelError, reraise_as
from wmgym.core.protocols import call_agent
from wmgym.core.records import Transcript
from wmgym.core.rules import lists_actions
from wmgym.core.sim import SimEnv
from wmgym.core.target import AgentLike
from wmgym.core.traits import AgentTraits
from wmgym.evaluation.matching import verb_of

_NOISE_CHANCE = 0.45
_RISK = 0.05
"""The chance of keeping noise that ends the episode or derails the gold path. More would make episodes short."""
_MAX_GOLD_STEPS = 200
_MENU_OPTION = re.compile(r"^(\d+):", re.MULTILINE)
SYNONYMS = (
    ("take", "pick up", "get", "grab"),
    ("put", "move", "place", "insert"),
    ("drop", "put down", "discard"),
    ("examine", "look at", "inspect", "x", "check", "read", "look in", "search"),
    ("go to", "go", "walk to", "enter", "move to", "teleport to"),
    ("look around", "look", "l"),
    ("inventory", "i", "check inventory"),
    ("open", "unlock"),
    ("close", "shut", "lock"),
    ("activate", "turn on", "switch on", "use"),
    ("deactivate", "turn off", "switch off"),
    ("in", "into", "on", "onto", "to", "in/on"),
    ("with", "using", "from"),
)
_FRAMES = ("{}.", "{}!", "I {}", "please {}", "Action: {}", "> {}", '"{}"', "{} again", "{} and look", "{} carefully")


class Player:
    """Plays one episode in a sim whose model is the target's rules. Each public method is a style of play.

    Attributes:
        actions: The actions so far. If the rules raise an error, the last action is the one that caused it.
        solver: The name of an agent whose play stands in for the gold path.
    """

    def __init__(self, sim: SimEnv, task: str, seed: int, max_steps: int, solver: str | None = None) -> None:
        self._sim, self._task, self._seed, self._max_steps = sim, task, seed, max_steps
        self._rng = Random(f"{task} {seed}")
        self._seen: list[str] = []
        self.actions: list[str] = []
        self.solver = solver
        self._restart()

    def gold(self) -> None:
        """Play the solver, or else the target's gold path, or else its expert or scripted agent."""
        if not self.solver and (path := self._sim.target.gold_path(self._task)) is not None:
            self._play_to_the_end(path)
            return
        agents = self._sim.target.agents()
        if not (agent := agents.get(self.solver or "expert") or agents.get("scripted")):
            raise ConfigError(f"{self._sim.target.name} has no gold path or scripted agent; use the style wandering")
        self._follow(agent, _MAX_GOLD_STEPS)

    def noisy(self) -> None:
        """Play the gold path, with valid, stale, malformed and reworded actions between its steps."""
        path = self._gold_path()
        chance = min(_NOISE_CHANCE, self._max_steps / (2 * len(path) + 1))
        for action in path:
            while not self._sim.ended and self._rng.random() < chance:
                self._add_noise(before=action)
            if not self._sim.ended:
                self._step(action)

    def wandering(self) -> None:
        """Play mostly valid actions with no goal."""
        while len(self.actions) < self._max_steps and not self._sim.ended:
            self._add_noise(valid_share=0.75)
        del self.actions[self._max_steps :]

    def spoiled(self) -> None:
        """Play the gold path with one step dropped, swapped with the next step, or changed."""
        path = self._gold_path()
        if not path:
            return
        verb = verb_of(self._by_verb(path))
        index = self._rng.choice([i for i, action in enumerate(path) if verb_of(action) == verb])
        self._play_to_the_end(path[:index])
        action, rest = path[index], path[index + 1 :]
        others = [other for other in self._valid() if other != action] or [self._malformed(action)]
        changed = self._rng.choice([other for other in others if verb_of(other) == verb] or others)
        self._play_to_the_end(self._rng.choice([rest, [*rest[:1], action, *rest[1:]], [changed, *rest]]))

    def agents(self) -> None:
        """Play one of the target's own agents, which know its commands and the mistakes that are usual in it."""
        agents = [
            agent
            for name, agent in self._sim.target.agents().items()
            if name != "expert" and (AgentTraits(agent).covers or bool)(self._task)
        ]
        if not agents:
            raise ConfigError(f"{self._sim.target.name} has no agent for {self._task}; leave out the style agents")
        self._follow(self._rng.choice(agents), self._max_steps)

    def _restart(self) -> None:
        self.actions = []
        self._sim.reset(seed=self._seed, options={"task": self._task})

    def _step(self, action: str) -> str:
        self.actions.append(action)
        return self._sim.step(action)[0]

    def _play_to_the_end(self, actions: Sequence[str]) -> None:
        """Keep all the actions, even after the rules end the episode, because the engine may play on."""
        self.actions += actions
        for action in actions:
            self._sim.step(action)

    def _follow(self, agent: AgentLike, steps: int) -> None:
        sim = self._sim
        while len(self.actions) < steps and not sim.ended:
            seen = Transcript(
                task=self._task, first_observation=sim.scenario.observation, history=sim.history, seed=self._seed
            )
            self._step(call_agent(agent, [seen])[0])

    def _gold_path(self) -> list[str]:
        self.gold()
        path = self.actions
        self._seen += path
        self._restart()
        return path

    def _add_noise(self, *, before: str | None = None, valid_share: float = 0.4) -> None:
        """Play one action, and mostly answer it if it gets a question. Mostly take it back if it does harm."""
        sim, rng = self._sim, self._rng
        start, length = sim.snapshot(), len(self.actions)
        expected = self._preview(before)
        reply = self._step(self._draw(valid_share))
        if not sim.ended and (answer := self._answer(reply)) and rng.random() < 0.8:
            self._step(answer)
        if (sim.ended or self._preview(before) != expected) and rng.random() > _RISK:
            sim.restore(start)
            del self.actions[length:]

    def _preview(self, action: str | None) -> str | None:
        """Return the first line of the reply that an action would get now."""
        if action is None:
            return None
        start, reply = self._sim.snapshot(), self._step(action)
        self._sim.restore(start)
        self.actions.pop()
        return reply.partition("\n")[0]

    def _draw(self, valid_share: float) -> str:
        rng = self._rng
        action = self._by_verb(self._valid() or self._seen or [self._words()])
        self._seen.append(action)
        if rng.random() < valid_share:
            return action
        stale = rng.choice(self._seen)
        kind = rng.choice(("stale", "mixed", "reworded", "reworded", "malformed"))
        if kind == "stale":
            return stale
        if kind == "mixed":
            words, others = action.split(), stale.split()
            return " ".join(words[: rng.randint(1, max(1, len(words)))] + others[-rng.randint(1, 3) :])
        return self._reworded(rng.choice((action, action, stale))) if kind == "reworded" else self._malformed(action)

    def _valid(self) -> Sequence[str]:
        sim, rules = self._sim, self._sim.target.rules
        if rules is None or not lists_actions(rules) or sim.ended:
            return ()
        with reraise_as(ModelError, "the rules failed to list actions"):
            return sim.target.hints(sim.scenario, rules.admissible_actions(rules.state(sim.scenario, sim.history)))

    def _by_verb(self, actions: Iterable[str]) -> str:
        """Draw a verb and then an action, so that a verb with thousands of actions does not hide the other verbs."""
        groups = defaultdict(list)
        for action in sorted(actions):
            groups[verb_of(action)].append(action)
        return self._rng.choice(self._rng.choice(list(groups.values())))

    def _answer(self, reply: str) -> str | None:
        """Return an answer to a numbered menu or a question. It may be out of range or make no sense."""
        if numbers := _MENU_OPTION.findall(reply):
            return self._rng.choice([*numbers * 4, str(len(numbers))])
        return self._words() if reply.endswith("?") else None

    def _words(self) -> str:
        """Return a few words in a row from the last observation."""
        sim = self._sim
        words = re.findall(r"[\w-]+", sim.history.last.observation if sim.history else sim.scenario.observation)
        start = self._rng.randrange(len(words) or 1)
        return " ".join(words[start : start + self._rng.randint(1, 3)])

    def _reworded(self, action: str) -> str:
        """Word an action as a language model might: with a synonym, an article, a part of a name, or extra words."""
        rng, words = self._rng, action.split()
        place = rng.randint(1, max(1, len(words) - 1))
        synonyms = [
            f" {action} ".replace(f" {word} ", f" {other} ", 1).strip()
            for group in SYNONYMS
            for word in group
            for other in group
            if other != word and f" {word} " in f" {action} "
        ]
        choices = [
            *rng.choices(synonyms or [action], k=3),
            " ".join([*words[:place], rng.choice(("the", "the", "a", "my")), *words[place:]]),
            " ".join([*words[:place], *words[place + 1 :]]),
            " ".join([*words[:place], *words[place + 1 :]]),
            " ".join([*words[:place], rng.choice((self._words(), self._words(), "it", "all"))]),
            rng.choice(_FRAMES).format(action),
            rng.choice((str.capitalize, str.title, str.upper))(action),
        ]
        return rng.choice(choices)

    def _malformed(self, action: str) -> str:
        rng, words = self._rng, action.split()
        cut = rng.randint(0, len(action))
        choices = [
            action[:cut],
            action[:cut] + action[cut + 1 :],
            action[:cut] + rng.choice(string.punctuation + " é\t") + action[cut:],
            action.replace(" ", "  "),
            " ".join(words[: rng.randint(0, len(words))]),
            " ".join(rng.sample(words, len(words))),
            "".join(rng.choices(string.printable[:95], k=rng.randint(1, 12))),
            str(rng.randint(0, 3)),
            self._words(),
        ]
        return rng.choice(choices)


STYLES: dict[str, Callable[[Player], None]] = {
    "gold": Player.gold,
    "noisy": Player.noisy,
    "wandering": Player.wandering,
    "spoiled": Player.spoiled,
    "agents": Player.agents,
}
