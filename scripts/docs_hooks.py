"""MkDocs hooks that generate the API reference and the command reference from the code.

A page asks for generated content with a comment on a line of its own: `<!-- api: PACKAGE -->` or `<!-- commands -->`.
"""

from __future__ import annotations

import ast
import inspect
import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, get_args, get_origin, get_type_hints

import griffe
import typer

if TYPE_CHECKING:
    from mkdocs.structure.files import Files
    from mkdocs.structure.pages import Page

ROOT = Path(__file__).resolve().parent.parent
DOCTEST = re.compile(r"^>>> .*(?:\n.+)*", re.MULTILINE)
PLACEHOLDERS = {int: "N", float: "NUMBER", Path: "PATH"}


def on_page_markdown(markdown: str, **_: Any) -> str:
    """Replace the marker comments of a page with generated Markdown."""
    markdown = re.sub(r"^<!-- api: (\S+) -->$", lambda match: api_reference(match[1]), markdown, flags=re.MULTILINE)
    return re.sub(r"^<!-- commands -->$", lambda _: command_reference(), markdown, flags=re.MULTILINE)


def on_page_content(html: str, *, page: Page, files: Files, **_: Any) -> str:
    """Turn the path of a page in a docstring, such as `docs/guides/rl.md`, into a link to that page."""

    def link(match: re.Match[str]) -> str:
        file = files.get_file_from_path(match[1])
        if file is None or file.page is None:
            return match[0]
        return f'<a href="{file.url_relative_to(page.file)}">{file.page.title}</a>'

    return re.sub(r"<code>docs/([\w/-]+\.md)</code>", link, html)


class PublicApi(griffe.Extension):
    """Prepares docstrings for mkdocstrings."""

    def on_instance(self, *, obj: griffe.Object, **_: Any) -> None:
        """Put each doctest into a code block. Markdown would read its prompts as nested quotes."""
        if obj.docstring:
            obj.docstring.value = DOCTEST.sub(r"```pycon\n\g<0>\n```", obj.docstring.value)

    def on_class(self, *, cls: griffe.Class, **_: Any) -> None:
        """Add the members of an enum, and the attributes that base classes document, to a class's docstring."""
        if not cls.docstring:
            return
        if any(str(base).endswith("Enum") for base in cls.bases):
            members = ", ".join(f"`{name} = {member.value}`" for name, member in cls.attributes.items())
            cls.docstring.value += f"\n\nThe members are {members}."
        for base in cls.mro():
            sections = base.docstring.parse("google") if base.docstring else []
            cls.docstring.parsed.extend(s for s in sections if s.kind is griffe.DocstringSectionKind.attributes)


def api_reference(package: str) -> str:
    """Return a mkdocstrings block for each public name of a package, or of each module in it."""
    folder = ROOT.joinpath(*package.split("."))
    if names := read_public_names(folder):
        return "\n".join(f"::: {package}.{name}\n" for name in names)
    blocks = []
    for path in sorted(folder.iterdir()):
        if names := read_public_names(path):
            module = f"{package}.{path.stem}"
            blocks.append(f"## `{module}`\n")
            blocks += [f"::: {module}.{name}\n    options: {{heading_level: 3}}\n" for name in names]
    return "\n".join(blocks)


def read_public_names(path: Path) -> list[str]:
    """Return a module's `__all__`, functions first. The source is parsed, as some adapters cannot be imported here."""
    source = path / "__init__.py" if path.is_dir() else path
    if source.suffix != ".py" or not source.is_file():
        return []
    for node in ast.parse(source.read_text(encoding="utf-8")).body:
        if isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == "__all__":
            return sorted(ast.literal_eval(node.value), key=lambda name: (name[0].isupper(), name))
    return []


def command_reference() -> str:
    """Return a section for each command of the Typer app."""
    sys.path.insert(0, str(ROOT))  # Document this checkout, even if another wmgym is installed.
    from wmgym.cli.main import app

    group: Any = typer.main.get_command(app)
    commands = {name: command for name, command in group.commands.items() if not command.hidden}
    lines = ["| Command | Purpose |", "|---|---|"]
    for name, command in commands.items():
        summary = inspect.cleandoc(command.help).partition("\n\n")[0]
        lines.append(f"| [`wmgym {name}`](#wmgym-{name}) | {format_help(summary)} |")
    return "\n\n".join(["\n".join(lines), *(format_command(name, command) for name, command in commands.items())])


def format_command(name: str, command: Any) -> str:
    """Return the description, the usage line and the table of parameters of one command."""
    annotations = get_type_hints(inspect.unwrap(command.callback))
    usage, table = [f"wmgym {name}"], ["| Argument or flag | Meaning |", "|---|---|"]
    has_options = False
    for parameter in command.params:
        if parameter.hidden:
            continue
        annotation = annotations[parameter.name]
        label = format_label(parameter, annotation)
        table.append(f"| `{label}` | {format_meaning(parameter, annotation)} |")
        if parameter.required:
            usage.append(label)
        elif parameter.param_type_name == "argument":
            usage.append(f"[{label}]")
        else:
            has_options = True
    if has_options:
        usage.append("[OPTIONS]")
    paragraphs = [format_help(paragraph) for paragraph in inspect.cleandoc(command.help).split("\n\n")]
    return "\n\n".join([f"## `wmgym {name}`", *paragraphs, f"```text\n{' '.join(usage)}\n```", "\n".join(table)])


def format_label(parameter: Any, annotation: Any) -> str:
    """Return how a parameter is written, such as `FILES...` or `--seed N`."""
    if parameter.param_type_name == "argument":
        placeholder = parameter.metavar or parameter.name.upper()
        return f"{placeholder}..." if parameter.nargs == -1 else placeholder
    flags = ", ".join([*parameter.opts, *parameter.secondary_opts])
    if parameter.is_flag:
        return flags
    return f"{flags} {parameter.metavar or PLACEHOLDERS.get(value_type(annotation), 'TEXT')}"


def format_meaning(parameter: Any, annotation: Any) -> str:
    """Return a parameter's help text, followed by its choices and its default."""
    sentences = [format_help(parameter.help or "")]
    if get_origin(value_type(annotation)) is Literal:
        choices = ", ".join(f"`{choice}`" for choice in get_args(value_type(annotation)))
        sentences.append(f"Choices: {choices}.")
    if parameter.required:
        sentences.append("**Required.**")
    elif parameter.default is not None and not isinstance(parameter.default, bool):
        sentences.append(f"The default is `{parameter.default}`.")
    if parameter.multiple:
        sentences.append("Can be repeated.")
    return " ".join(sentences)


def value_type(annotation: Any) -> Any:
    """Return the type of a single value: `str` for `list[str] | None`."""
    while get_origin(annotation) not in (None, Literal):
        annotation = get_args(annotation)[0]
    return annotation


def format_help(text: str) -> str:
    """Return help text as one line of Markdown, with flags and model strings set as code."""
    parts = " ".join(text.split()).split("`")
    for index in range(0, len(parts), 2):  # The odd parts are code already.
        marked = re.sub(r"(?<![\w-])(--[a-z][\w-]*|[a-z]+:[\w:@]*\w)", r"`\1`", parts[index])
        parts[index] = marked.replace("|", r"\|").replace("<", "&lt;")
    return "`".join(parts)
