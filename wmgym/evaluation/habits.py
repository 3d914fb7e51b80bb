"""A play as a language model might have played it: in its own dialect, from memory, with repeats and skipped steps."""

from collections.abc import Callable, Sequence
from random import Random

from wmgym.evaluation.matching import verb_of
from wmgym.evaluation.play_styles import SYNONYMS

Actions = Sequence[str]


def add_habits(actions: Actions, remembered: Actions, rng: Random) -> list[str]:
    """Return a play with one to three habits. It may still win, as an agent often corrects itself.

    Args:
        remembered: Actions from other episodes, whose names may not exist in this episode.
    """
    for habit in rng.choices(_HABITS, k=rng.randint(1, 3)):
        actions = habit(actions, remembered, rng) or actions
    return list(actions)


def _use_own_dialect(actions: Actions, remembered: Actions, rng: Random) -> Actions:
    """Say one verb and its preposition in other words throughout. Half of the time, try the right words next."""
    verb = rng.choice(list(dict.fromkeys(map(verb_of, actions))))
    words, retries = [rng.choice(group) for group in SYNONYMS], rng.random() < 0.5
    played = []
    for action in actions:
        if verb_of(action) != verb:
            played.append(action)
            continue
        reworded = f" {action} "
        for group, word in zip(SYNONYMS, words, strict=True):
            if used := [other for other in group if f" {other} " in f" {action} "]:
                reworded = reworded.replace(f" {max(used, key=len)} ", f" {word} ", 1)
        played += [reworded.strip(), action] if retries else [reworded.strip()]
    return played


def _act_from_memory(actions: Actions, remembered: Actions, rng: Random) -> Actions:
    """Play an action from earlier in this episode, or an action with the same verb from another episode."""
    step = rng.randrange(len(actions))
    alike = [action for action in remembered if verb_of(action) == verb_of(actions[step])]
    action = rng.choice(rng.choice((alike, actions[:step])) or actions)
    return [*actions[:step], action, *actions[step:]]


def _repeat_steps(actions: Actions, remembered: Actions, rng: Random) -> Actions:
    end = rng.randint(1, len(actions))
    run = list(actions[max(0, end - rng.randint(1, 3)) : end])
    return [*actions[:end], *run * rng.randint(1, 3), *actions[end:]]


def _skip_a_verb(actions: Actions, remembered: Actions, rng: Random) -> Actions:
    """Never play one verb, like an agent that does not know that it must open things."""
    verb = verb_of(rng.choice(actions))
    return [action for action in actions if verb_of(action) != verb]


def _try_too_early(actions: Actions, remembered: Actions, rng: Random) -> Actions:
    """Try a step before the steps that it needs, and then play on."""
    step = rng.randrange(len(actions))
    early = max(0, step - rng.randint(1, 3))
    return [*actions[:early], actions[step], *actions[early:]]


_HABITS: tuple[Callable[[Actions, Actions, Random], Actions], ...] = (
    _use_own_dialect,
    _use_own_dialect,  # It has by far the most variants.
    _act_from_memory,
    _repeat_steps,
    _skip_a_verb,
    _try_too_early,
)
