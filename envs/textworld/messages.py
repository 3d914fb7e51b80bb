"""The text that goes into the engine and the text that comes out of it."""

import re

NO_VERB = "That's not a verb I recognise."
ONE_AT_A_TIME = "Give one command at a time."

# The interpreter cuts a line at 198 bytes, hangs or crashes on some backslash escapes, and crashes on NUL.
_COMMAND = re.compile(r"[ -\[\]-~]{0,198}")
_CHAINED = re.compile(r'[.,]|(?<![^ "])then(?![^ "])', re.IGNORECASE)
_DICTIONARY_LETTERS = 9  # The parser reads only this many letters of a word.
_META = """
    again g oops o undo quit q restart restore save script transcript verify version notify pronouns nouns
    brief normal verbose long superbrief short enable disable restrict
"""
_META_WORDS = {word[:_DICTIONARY_LETTERS] for word in _META.split()}
REFUSAL = re.compile(
    r"You (can't|cannot|need to|have to|already|haven't|aren't|should|must|still|seem to)|I (only|didn't|beg)"
    r"|That's (not a verb|already|fixed|plainly|hardly|not something|(un)?locked)|That (isn't|doesn't|can't)"
    r"|It (isn't|seems|is not|doesn't)|Can only|Cutting something|Cooking requires|Something still|But (it|you)"
    r"|Putting things|First you|Give one command"
    r"|[^.]{,80} (is|are) (already|fixed in place|welded shut)|The [^.]* is closed\.$"
)
_BANNER = re.compile(r"\A[\s\\|/_$<>]*\$[ \\|/_$<>]*\n")
_STATUS_LINE = re.compile(r"^> *(-= .* =-)? *(-?\d+/\d+)? *\Z", re.MULTILINE)


def screen(command: str) -> str | None:
    """Return a refusal if the command could crash the interpreter, run two actions, or control the interpreter."""
    if not _COMMAND.fullmatch(command):
        return NO_VERB
    if _CHAINED.search(command):
        return ONE_AT_A_TIME
    verb = next(iter(command.lower().replace('"', " ").split()), "")
    return NO_VERB if verb[:_DICTIONARY_LETTERS] in _META_WORDS or verb.startswith(("tw-", "print_")) else None


def normalise(observation: str) -> str:
    """Remove the banner, prompt and status line. Leave single spaces and at most one blank line in a row."""
    lines = (" ".join(line.split()) for line in _BANNER.sub("", observation).strip().split("\n"))
    return re.sub(r"\n{3,}", "\n\n", _STATUS_LINE.sub("", "\n".join(lines))).strip()
