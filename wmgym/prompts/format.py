"""A prompt format: a data file of templates. `docs/guides/prompts.md` explains its keys."""

from __future__ import annotations

import json
import re
import tomllib
from functools import cache, cached_property
from pathlib import Path
from typing import Any, Literal

from jinja2 import StrictUndefined, Template, meta
from jinja2.sandbox import ImmutableSandboxedEnvironment
from pydantic import BaseModel, ConfigDict, JsonValue, ValidationError

from wmgym.core.errors import ConfigError, DataError, ModelError, reraise_as, short_repr
from wmgym.core.records import Outcome
from wmgym.core.target import Target
from wmgym.llm.markup import escape_tags

STORED_FORMAT_FILE = "wmgym_prompt.json"
"""Where a fine-tuned checkpoint keeps the format that it was trained on."""
_FOLDER = Path(__file__).with_name("formats")
_MARKER = re.compile(r"\[(SUCCESS|FAILURE)]")
_FENCED = re.compile(r"```\w*\n(.*)\n```", re.DOTALL)
_ANSWER = '{{ observation }}{% if outcome != "ongoing" %} [{{ outcome | upper }}]{% endif %}'
_JINJA = ImmutableSandboxedEnvironment(
    undefined=StrictUndefined, finalize=lambda value: escape_tags(str(value)), keep_trailing_newline=True
)
_JINJA.filters["json"] = lambda value, indent=None: json.dumps(value, ensure_ascii=False, indent=indent)


class PromptFormat(BaseModel):
    """How an episode becomes messages, and how a reply becomes an observation."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    version: Literal[1] = 1
    name: str
    system: str
    user: str = "{{ action }}"
    assistant: str = _ANSWER
    reply: str | None = None
    single_turn: bool = False
    tags: tuple[str, ...] = ()
    labels: tuple[str, ...] = ()
    fences: bool = False
    implied_by: str | None = None
    settings: dict[str, JsonValue] = {}

    @cached_property
    def variables(self) -> set[str]:
        """The names that the templates use."""
        sources = (self.system, self.user, self.assistant, self.reply or "")
        return {name for source in sources for name in meta.find_undeclared_variables(_JINJA.parse(source))}

    def read(self, reply: str) -> tuple[str, Outcome]:
        """The observation and outcome in a reply that has no reasoning. One that is not clear raises `ModelError`."""
        text, after = reply, ""
        for tag in self.tags:
            if f"<{tag}>" in text or f"</{tag}>" in text:
                _, opened, rest = text.rpartition(f"<{tag}>")
                text, closed, after = rest.partition(f"</{tag}>")
                if not opened or not closed:
                    raise ModelError(f"its <{tag}> is not {'closed' if opened else 'opened'}")
        text = text.strip() + (after.strip() if _MARKER.fullmatch(after.strip()) else "")
        text, *marked = _MARKER.split(text)
        if marked[1:] not in ([], [""]):
            raise ModelError("it goes on after a marker of success or failure")
        for label in self.labels:
            text = text.strip().removeprefix(label)
        if self.fences and (fenced := _FENCED.fullmatch(text.strip())):
            text = fenced[1]
        if not text.strip():
            raise ModelError("it has no observation")
        return text.strip(), Outcome(marked[0].lower()) if marked else Outcome.ONGOING


def render(source: str, variables: dict[str, Any]) -> str:
    """Fill a template. Whatever is filled in stays text: it can hold no role tag and no marker."""
    with reraise_as(DataError, "cannot fill the prompt's template"):
        return _template(source).render(variables)


def format_names() -> list[str]:
    """The formats that ship with wmgym."""
    return sorted(path.stem for path in _FOLDER.glob("*.toml"))


def load_format(prompt: str | Path | None, checkpoint: str = "", target: Target | None = None) -> PromptFormat:
    """The format that `prompt` names, or else the one that the checkpoint implies, or else the plain one."""
    if prompt is None:
        own = _of_folder(Path(checkpoint).expanduser()) if checkpoint else None
        known = (_of_file(_FOLDER / f"{name}.toml") for name in format_names())
        implied = (form for form in known if form.implied_by and re.search(form.implied_by, checkpoint, re.IGNORECASE))
        return _for(own, target) if own else next(implied, None) or _of_file(_FOLDER / "plain.toml")
    if (name := str(prompt).lower()) in format_names():
        return _of_file(_FOLDER / f"{name}.toml")
    if name == "bundled" and not (target and target.bundled):
        raise ConfigError("prompt 'bundled' is the format of a target's bundled model; pass a target= that has one")
    path = target.bundled if name == "bundled" and target and target.bundled else Path(prompt).expanduser()
    if path.is_file():
        return _of_file(path)
    if forms := _of_folder(path):
        return _for(forms, target)
    choices = ", ".join([*format_names(), "bundled", "a .toml file", "a folder from `wmgym train`"])
    raise ConfigError(f"unknown prompt {short_repr(str(prompt))}; choose from {choices}")


def _of_file(path: Path) -> PromptFormat:
    with reraise_as(DataError, f"{path} is not a prompt format"):
        keys = (json.loads if path.name == STORED_FORMAT_FILE else tomllib.loads)(path.read_text(encoding="utf-8-sig"))
        try:
            form = PromptFormat.model_validate({"name": path.stem} | keys)
        except ValidationError as error:
            raise ValueError(f"{error.errors()[0]['loc'][0]}: {error.errors()[0]['msg']}") from None
        if not form.variables & {"action", "call"}:
            raise ValueError("no template shows the action")
    return form


def _of_folder(folder: Path) -> dict[str | None, PromptFormat]:
    """The formats that `wmgym train` left in a folder: a fine-tune's for any target, or a small model's by target."""
    if (folder / STORED_FORMAT_FILE).is_file():
        return {None: _of_file(folder / STORED_FORMAT_FILE)}
    if not (folder / "wmgym.json").is_file():
        return {}
    with reraise_as(DataError, f"checkpoint {folder} is damaged"):
        own = json.loads((folder / "wmgym.json").read_bytes())
        sources = {own["target"]: own["scenario"]} | own.get("other_targets", {})
        return {name: PromptFormat(name="bundled", system=text.removesuffix("\n")) for name, text in sources.items()}


def _for(forms: dict[str | None, PromptFormat], target: Target | None) -> PromptFormat:
    if None in forms or (target is None and len(forms) == 1):
        return next(iter(forms.values()))
    if target is None or target.name not in forms:
        raise ConfigError(f"the checkpoint was trained on {', '.join(map(str, forms))}; pass that as the target")
    return forms[target.name]


@cache
def _template(source: str) -> Template:
    return _JINJA.from_string(source)
