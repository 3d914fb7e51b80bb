"""Chromium's accessibility tree as text, in the layout of BrowserGym."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from wmgym.core.records import Json

_MUTE = {"generic", "none", "LabelText", "MenuListPopup", "form"}
_NOISE = {"InlineTextBox", "LineBreak", "ListMarker"}
_NAMED_BY_TEXT = {"button", "link", "heading", "option", "cell", "columnheader", "rowheader", "tab", "menuitem"}
_STATES = ("checked", "pressed", "selected", "expanded", "disabled", "required")


def tree_text(nodes: Sequence[Json], document: Json) -> str:
    """From what `Accessibility.getFullAXTree` and `DOM.getDocument` return."""
    return "\n".join(_lines({node["nodeId"]: node for node in nodes}, nodes[0], dict(_bids(document))))


def _lines(nodes: Mapping[str, Json], root: Json, bids: Mapping[int, str]) -> Iterator[str]:
    waiting = [(root, 0, ("", ""))]
    while waiting:
        node, depth, above = waiting.pop()
        role, name, value = (str(node.get(key, {}).get("value", "")).strip() for key in ("role", "name", "value"))
        if role in _NOISE or (role == "StaticText" and any(name in own for own in above)):
            continue
        # Chromium keeps an unnamed generic element in the tree for a reason, such as a click handler.
        if not node["ignored"] and (
            role not in _MUTE or name or (role == "generic" and node.get("backendDOMNodeId") in bids)
        ):
            bid, states = (
                bids.get(node.get("backendDOMNodeId")),
                {own["name"]: own["value"].get("value") for own in node.get("properties", ())},
            )
            line = f"[{bid}] " * bool(bid) + f"{role} {name!r}" + f" value={value!r}" * bool(value)
            yield "\t" * depth + line + "".join(f", {own}={states[own]!r}" for own in _STATES if states.get(own))
            depth, above = depth + 1, (name * (role in _NAMED_BY_TEXT), value)
        waiting += [(nodes[child], depth, above) for child in reversed(node.get("childIds", ())) if child in nodes]


def _bids(document: Json) -> Iterator[tuple[int, str]]:
    waiting = [document]
    while waiting:
        node = waiting.pop()
        attributes = iter(node.get("attributes", ()))
        if bid := dict(zip(attributes, attributes, strict=True)).get("bid"):
            yield node["backendNodeId"], bid
        waiting += [*node.get("children", ()), *node.get("shadowRoots", ())]
