"""Describes the public surface as JSON data, and lists what breaks a program written against an earlier one."""

import inspect
import json
import pkgutil
import sys
from enum import Enum

POSITIONAL = ("POSITIONAL_ONLY", "POSITIONAL_OR_KEYWORD")
VARIADIC = ("VAR_POSITIONAL", "VAR_KEYWORD")


def parameters_of(function):
    """Each parameter as "name KIND required" or "name KIND optional". `None` if there is no signature."""
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return None
    described = []
    for parameter in parameters:
        required = parameter.default is parameter.empty and parameter.kind.name not in VARIADIC
        described.append(f"{parameter.name} {parameter.kind.name} {'required' if required else 'optional'}")
    return described


def signature_breaks(old, new):
    """The ways in which a call that fits the old parameters may not fit the new ones."""
    if new is None:
        return ["cannot be called"]
    old, new = ([parameter.split() for parameter in side] for side in (old, new))
    new_by_name = {name: (place, kind, need) for place, (name, kind, need) in enumerate(new)}
    breaks, always_given = [], set()
    for place, (name, kind, need) in enumerate(old):
        if kind in VARIADIC:
            places = [new_place for new_place, parameter in enumerate(new) if parameter[1] == kind]
            if not places or (kind == "VAR_POSITIONAL" and places != [place]):
                breaks.append(f"lost *{name}")
            continue
        if kind == "POSITIONAL_ONLY" and place < len(new):
            name = new[place][0]
        if name not in new_by_name:
            breaks.append(f"lost {name}")
            continue
        new_place, new_kind, _ = new_by_name[name]
        if new_kind not in (kind, "POSITIONAL_OR_KEYWORD") or (kind in POSITIONAL and new_place != place):
            breaks.append(f"{name} is passed differently")
        if need == "required":
            always_given.add(name)
    return breaks + [f"requires {name}" for name, _, need in new if need == "required" and name not in always_given]


def describe(value, members=()):
    """A module, class, function or instance, with those of `members` that it has."""
    description = {}
    if inspect.ismodule(value):
        description["exports"] = sorted(getattr(value, "__all__", ()))
    elif inspect.isclass(value):
        is_protocol = getattr(value, "_is_protocol", False)
        description["bases"] = [base.__name__ for base in value.__mro__[1:]]
        to_implement = vars(value) if is_protocol else getattr(value, "__abstractmethods__", ())
        description["abstract"] = sorted(name for name in to_implement if not name.startswith("_"))
        if not is_protocol and not issubclass(value, Enum | BaseException):
            description["parameters"] = parameters_of(value)
    elif inspect.isroutine(value):
        description["parameters"] = parameters_of(value)
    declared = {name for base in getattr(value, "__mro__", ()) for name in inspect.get_annotations(base)}
    description["members"] = {
        name: parameters_of(member) if inspect.isroutine(member := getattr(value, name, None)) else None
        for name in members
        if name in declared or hasattr(value, name)
    }
    return description


def python_breaks(old, new):
    """Compares two results of `describe`."""
    breaks = [
        f"lost {name}" for key in ("exports", "bases") for name in old.get(key, ()) if name not in new.get(key, ())
    ]
    if "abstract" in old:
        breaks += [f"subclasses need {name}" for name in new.get("abstract", ()) if name not in old["abstract"]]
    if old.get("parameters") is not None:
        breaks += signature_breaks(old["parameters"], new.get("parameters"))
    for name, parameters in old.get("members", {}).items():
        if name not in new["members"]:
            breaks.append(f"lost {name}")
        elif parameters is not None:
            breaks += [f"{name}: {problem}" for problem in signature_breaks(parameters, new["members"][name])]
    return breaks


def import_breaks(promised):
    """Imports each "module" or "module:name", and compares it with its earlier description."""
    breaks = []
    for path, old in promised.items():
        try:
            value = pkgutil.resolve_name(path if ":" in path else f"{path}:")
        except (ImportError, AttributeError) as error:
            breaks.append(f"{path}: {error}")
        else:
            breaks += [f"{path}: {problem}" for problem in python_breaks(old, describe(value, old.get("members", ())))]
    return breaks


def describe_command(command):
    """The arguments of a Typer command in their order, and its options by each of their flags."""
    arguments, flags = [], {}
    for parameter in command.params:
        description = {
            "required": parameter.required,
            "repeats": parameter.multiple or parameter.nargs == -1,
        }
        if parameter.param_type_name == "argument":
            arguments.append(description)
        else:
            spellings = [*parameter.opts, *parameter.secondary_opts]
            flags |= dict.fromkeys(spellings, description | {"switch": parameter.is_flag, "spellings": spellings})
    return {"arguments": arguments, "flags": flags}


def command_breaks(old, new):
    """Compares two results of `describe_command`."""
    old, new = (dict(enumerate(side["arguments"])) | side["flags"] for side in (old, new))
    breaks = [f"lost {name}" for name in old if name not in new]
    for name, now in new.items():
        spellings = now.get("spellings", [name])
        if now["required"] and not any(old[spelling]["required"] for spelling in spellings if spelling in old):
            breaks.append(f"requires {name}")
        if (before := old.get(name)) and (
            before.get("switch") != now.get("switch")
            or (before["repeats"] and not now["repeats"])
            or not set(before.get("spellings", ())) <= set(spellings)
        ):
            breaks.append(f"{name} is passed differently")
    return breaks


def openenv_routes():
    """Each route of the OpenEnv app, as "METHOD /path"."""
    import gymnasium as gym

    from wmgym.adapters.openenv import make_app

    app = make_app(lambda: gym.make("wmgym/Tools-Real-v0"))
    return sorted(f"{method} {route.path}" for route in app.routes for method in getattr(route, "methods", ["WS"]))


if __name__ == "__main__":  # For the adapters that need an interpreter of their own.
    promised = json.load(sys.stdin)
    breaks = import_breaks(promised["imports"])
    if "routes" in promised:
        breaks += [f"lost {route}" for route in sorted(set(promised["routes"]) - set(openenv_routes()))]
    sys.exit("\n".join(breaks) or 0)
