"""One turn of a game: the command, its action, and then the quests, the score and the ending."""

from wmgym.core.records import Json, Outcome
from wmgym.envs.textworld.messages import normalise, screen
from wmgym.envs.textworld.rules.actions import look, perform
from wmgym.envs.textworld.rules.game import Fact
from wmgym.envs.textworld.rules.parser import number_in_words, parse
from wmgym.envs.textworld.rules.state import State, first_state
from wmgym.envs.textworld.texts import render

_FINAL_QUESTION = "Would you like to RESTART, RESTORE a saved game, QUIT or UNDO the last command?"


def open_game(data: Json) -> tuple[State, str]:
    """Return the first state and the first observation of a game. `data` comes from `describe_game`."""
    state, room = look(first_state(data))
    return state, normalise(f"{render(state.game.objective, state)}\n\n{room}")


def play_turn(state: State, text: str) -> tuple[State, str]:
    """Return the state after a command, and the observation."""
    if refusal := screen(text):
        return state, refusal
    if state.outcome != Outcome.ONGOING:
        return state, "Please give one of the answers above."
    state, command = parse(state, text)
    if isinstance(command, str):
        return state, command
    if command.action == "score":  # This takes no turn.
        return state.replace(last_source=None), f"You have so far scored {_tally(state)}."
    before = state
    state, reply = perform(state, command)
    # An action that changes nothing cannot meet a quest, unless it was met from the start or can pay again.
    if state.holders is not before.holders or state.facts is not before.facts or state.turns == 1 or _repeats(state):
        state = _check_quests(state)
    lost = state.outcome == Outcome.FAILURE
    won = not lost and bool(state.game.required) and state.completed >= state.game.required
    state = state.replace(
        last_source=None,
        turns=state.turns + (not lost),
        outcome=Outcome.SUCCESS if won else state.outcome,
    )
    paragraphs = [command.note + reply]
    if (gain := state.score - before.score) and not lost:
        change = "has just gone up" if gain > 0 else "changed"
        paragraphs.append(f"Your score {change} by {number_in_words(gain)} {'point' if abs(gain) == 1 else 'points'}.")
    if won or lost:
        paragraphs += [
            "*** The End ***" if won else "*** You lost! ***",
            f"You scored {_tally(state)}.",
            _FINAL_QUESTION,
        ]
    return state, normalise("\n\n".join(paragraphs))


def _repeats(state: State) -> bool:
    return any(quest.repeatable for quest in state.game.quests)


def _check_quests(state: State) -> State:
    for number, quest in enumerate(state.game.quests):
        if number in state.completed:
            continue
        if _has_happened(state, quest.lose):
            state = state.replace(outcome=Outcome.FAILURE)
        elif _has_happened(state, quest.win):
            completed = state.completed if quest.repeatable else state.completed | {number}
            state = state.replace(score=state.score + quest.reward, completed=completed)
    return state


def _has_happened(state: State, events: tuple[tuple[Fact, ...], ...]) -> bool:
    return any(all(map(state.holds, event)) for event in events)


def _tally(state: State) -> str:
    turns = f"in {state.turns} {'turn' if state.turns == 1 else 'turns'}"
    if state.game.max_score is None:
        total = "a total of " if state.outcome != Outcome.ONGOING else ""
        return f"{total}{state.score} {'point' if state.score == 1 else 'points'}, {turns}"
    return f"{state.score} out of a possible {state.game.max_score}, {turns}"
