"""Drawing an action for a state from every verb and every thing, whether or not the two fit together."""

from random import Random

from wmgym.envs.common.agents import sample_action
from wmgym.envs.textworld.rules.game import PLAYER
from wmgym.envs.textworld.rules.state import State

_ACTION_WEIGHTS = {
    "take {any}|drop {any}|open {any}|close {any}|eat {any}|examine {any}|go {any}": 4,
    "take {any} from {any}|put {any} on {any}|insert {any} into {any}|lock {any} with {any}|unlock {any} with {any}": 8,
    "cook {any} with {any}|slice {any} with {any}|dice {any} with {any}|chop {any} with {any}": 1,
    "cook {needed} with {heat}|slice {needed} with knife|dice {needed} with knife|chop {needed} with knife": 5,
    "prepare {meal}|prepare {meal}|prepare {meal}|eat {meal}": 3,
    "n|s|e|w|i|l": 0.3,
}


def draw_action(state: State, rng: Random) -> str:
    """Return an action on things that are mostly within reach, or that a quest names, or on words that name nothing."""
    game = state.game
    near = [key for key in (*state.visible_in(state.holders[PLAYER]), *state.contents[PLAYER]) if key != PLAYER]
    named = {key for quest in game.quests for event in quest.win for fact in event for key in fact[1:]}
    words = game.objective.split() or ["thing"]
    start = rng.randrange(len(words))
    others = [rng.choice(list(game.ids)), " ".join(filter(str.isalpha, words[start : start + rng.randint(1, 2)]))]
    ingredients = [food for food, _, _ in game.recipe.ingredients] if game.recipe else []
    keys = {
        "any": near + [key for key in near if key in named] * 2,
        "needed": [key for key in near if key in ingredients],
        "heat": [key for key in near if game.things[key].heat],
        "meal": [game.recipe.meal] if game.recipe and game.recipe.room == state.holders[PLAYER] else [],
    }
    names = {slot: [game.things[key].name for key in found] for slot, found in keys.items()}
    names["any"] += others
    return sample_action(_ACTION_WEIGHTS, names, rng)
