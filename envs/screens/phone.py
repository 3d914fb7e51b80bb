"""The actions of a phone, as tools, under the names that AndroidWorld gives them."""

from __future__ import annotations

from wmgym.core.records import Json
from wmgym.envs.common.tools.tool import Tool

_COUNT, _TEXT = {"type": "integer", "minimum": 0}, {"type": "string"}
_PLACE = {"index": _COUNT, "x": _COUNT, "y": _COUNT}
_SOMEWHERE = {"oneOf": [{"required": ["index"]}, {"required": ["x", "y"]}]}
_DIRECTION = {"direction": {"enum": ["up", "down", "left", "right"]}}


def _tool(name: str, description: str, required: Json = None, optional: Json = None, rule: Json = None) -> Tool:
    properties = (required or {}) | (optional or {})
    schema = {
        "type": "object",
        "properties": properties,
        "required": list(required or ()),
        "additionalProperties": False,
    }
    return Tool(name=name, description=description, parameters=schema | (rule or {}))


TOOLS = {
    tool.name: tool
    for tool in (
        _tool("click", "Tap an element, by its index or at x and y.", None, _PLACE, _SOMEWHERE),
        _tool("double_tap", "Tap it twice.", None, _PLACE, _SOMEWHERE),
        _tool("long_press", "Press and hold it.", None, _PLACE, _SOMEWHERE),
        _tool("input_text", "Type into an element, or into the focused one.", {"text": _TEXT}, _PLACE),
        _tool("keyboard_enter", "Press Enter."),
        _tool("scroll", "Scroll the screen, or one element.", _DIRECTION, {"index": _COUNT}),
        _tool("swipe", "Swipe across the screen.", _DIRECTION),
        _tool("open_app", "Open an app.", {"app_name": _TEXT}),
        _tool("navigate_back", "Go back."),
        _tool("navigate_home", "Go to the home screen."),
        _tool("wait", "Let the screen update."),
        _tool("answer", "Answer the user's question.", {"text": _TEXT}),
        _tool("status", "End the task.", {"goal_status": {"enum": ["complete", "infeasible"]}}),
    )
}
