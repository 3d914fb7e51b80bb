"""Plans for the tasks that mix things."""

from wmgym.envs.common.agents import ActionGenerator
from wmgym.envs.scienceworld.messages import NO_MATCH
from wmgym.envs.scienceworld.scripted.player import POT, PlanFailedError, Player, ReturnsText, expect

_PRIMARIES = {"orange": ("red", "yellow"), "green": ("blue", "yellow"), "violet": ("red", "blue")}


def mix_secondary_colour(player: Player, colour: str) -> ActionGenerator:
    """Make a secondary colour, and focus on it."""
    yield from _mix_primaries(player, colour)


def mix_tertiary_colour(player: Player, colour: str) -> ActionGenerator:
    """Make a colour such as "red-orange": first its secondary colour, and then add more of its primary colour."""
    primary, secondary = sorted(colour.split("-"), key=lambda half: half in _PRIMARIES)
    if secondary not in _PRIMARIES:
        raise PlanFailedError(f"{colour} is not a tertiary colour")
    vessel = yield from _mix_primaries(player, secondary)
    yield from player.do("open large cupboard")
    yield from player.do(f"pour cup containing {primary} paint in large cupboard in {vessel}", prefer=secondary)
    expect("produce", (yield from player.do(f"mix {vessel}", prefer=secondary)))
    yield from player.do(f"focus on {colour} paint")


def follow_recipe(player: Player, product: str, room: str) -> ActionGenerator:
    """Read the recipe, gather its ingredients in the pot, and mix them."""
    yield from player.fetch_pot()
    yield from player.go(room)
    ingredients = expect(r"you need to mix ([a-z, ]+)\.", (yield from player.do("read recipe")))[1].split(", ")[:4]
    paints = [name for name in ingredients if name.endswith(" paint")]
    for name in ingredients:
        if name != "water" and name not in paints:
            yield from _add_to_pot(player, name)
    if "water" in ingredients:
        yield from player.fill_pot()
    for paint in paints:
        yield from player.go("art studio")
        yield from player.do(f"pour cup containing {paint} in art studio in {POT}")
    expect("mix to produce", (yield from player.do(f"mix {POT}")))
    yield from player.do(f"focus on {product} in {POT}")


def _add_to_pot(player: Player, name: str) -> ActionGenerator:
    """Put an ingredient that is in this room into the pot."""
    reply = yield from player.do(f"move {name} to {POT}")
    if "a liquid" in reply:  # The liquid lies on the floor, so it cannot be poured.
        yield from player.do(f"dunk {POT} in {player.room}")
    elif reply == NO_MATCH:  # The parser does not know the things in a closed jar, although they can be seen.
        view = yield from player.do("look around")
        jar = expect(rf"(\w+ jar) \(containing a substance called {name}", view)[1]
        yield from player.do(f"open {jar}")
        yield from player.do(f"move {name} to {POT}")


def _mix_primaries(player: Player, colour: str) -> ReturnsText:
    """Make a secondary colour in the empty vessel on the art studio's table. Focus on it, and return the vessel."""
    vessel = expect(r"On the table is: an? ([a-z ]+) \(", (yield from player.look_in("art studio")))[1]
    for primary in _PRIMARIES[colour]:
        yield from player.do(
            f"pour cup containing {primary} paint in art studio in {vessel}", prefer="on table|in table"
        )
    expect(colour, (yield from player.do(f"mix {vessel}", prefer="on table|in table")))
    yield from player.do(f"focus on {colour} paint")
    return vessel
