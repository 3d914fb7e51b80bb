"""The rules as a world model, and the sub-goals that they can check."""

from collections.abc import Sequence
from contextlib import closing
from random import Random

from wmgym.core.errors import DataError, reraise_as
from wmgym.core.records import Json, Outcome, Scenario
from wmgym.core.rules import Check, Rules
from wmgym.core.worker.process import DEFAULT_DEADLINE
from wmgym.envs.textworld.outline import list_facts
from wmgym.envs.textworld.rules.admissible import admissible_actions
from wmgym.envs.textworld.rules.game import PLAYER
from wmgym.envs.textworld.rules.sampling import draw_action
from wmgym.envs.textworld.rules.state import State
from wmgym.envs.textworld.rules.turns import open_game, play_turn
from wmgym.envs.textworld.tasks import GameCache

_MAX_CACHED_GAMES = 1024
_FIRST_STATES: dict[str, State] = {}
"""The first state of recent games, by the scenario's digest."""


class TextWorldRules(Rules[State]):
    """Plays a TextWorld game from its scenario, with no compiler and no interpreter.

    >>> import gymnasium as gym
    >>> env = gym.make("wmgym/TextWorld-Sim-v0", model="rules")
    >>> _ = env.reset(options={"task": "cooking/0"})
    >>> env.step("drop red")[0]
    'Which do you mean, the red hot pepper, the red apple or the red bell pepper?'
    >>> env.step("apple")[0]
    'You drop the red apple on the ground.'
    """

    def start(self, scenario: Scenario) -> State:
        if (state := _FIRST_STATES.get(scenario.digest)) is None:
            game = _game_of(scenario)
            with reraise_as(DataError, f"the scenario of {scenario.task} is not a TextWorld game"):
                state = open_game(game)[0]
            if len(_FIRST_STATES) >= _MAX_CACHED_GAMES:
                _FIRST_STATES.clear()
            _FIRST_STATES[scenario.digest] = state
        return state

    def step(self, state: State, action: str) -> tuple[State, str]:
        return play_turn(state, action)

    def outcome(self, state: State) -> Outcome:
        return state.outcome

    def score(self, state: State) -> float:
        return float(state.score)

    def is_exact(self, scenario: Scenario) -> bool:
        """Return whether the game has only the logic and the kinds of text that TextWorld's own generators write."""
        return self.start(scenario).game.standard

    def draw_action(self, state: State, rng: Random) -> str | None:
        return draw_action(state, rng) if rng.random() < 0.7 else None

    def facts(self, state: State) -> Sequence[str]:
        return list_facts(state)

    def admissible_actions(self, state: State) -> Sequence[str]:
        return admissible_actions(state)


def _game_of(scenario: Scenario) -> Json:
    """Return what the rules need. If the scenario was stored without it, find it by the task id."""
    if scenario.setup is not None:
        return scenario.setup
    with closing(GameCache(DEFAULT_DEADLINE)) as cache:
        start = cache.find_start(scenario.task)
    if scenario.state not in (None, start["state"]):
        raise DataError(f"{scenario.task} was recorded on another version of the game, so the rules cannot play it")
    return start["setup"]


def _has_found(state: State) -> bool:
    seen = state.visible_in(state.holders[PLAYER])
    return not state.game.sought.isdisjoint((*seen, *state.contents[PLAYER]))


def _is_halfway(state: State) -> bool:
    game = state.game
    if game.max_score is not None and game.max_score > 1:
        return 2 * state.score >= game.max_score
    return not game.sought.isdisjoint(state.contents[PLAYER])


RULES = TextWorldRules()
SUB_GOALS = (
    Check(name="found", holds=_has_found, weight=0.25),
    Check(name="halfway", holds=_is_halfway, weight=0.25),
)
