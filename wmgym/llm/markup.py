"""Removing reasoning from a model's reply, and escaping chat tags in text that is shown to a model."""

import re

from wmgym.core.errors import ModelError

_REASONING = "think|thinking|reasoning"
_OPENING_TAG = re.compile(f"<(?:{_REASONING})>", re.IGNORECASE)
_CLOSING_TAG = re.compile(f"</(?:{_REASONING})>", re.IGNORECASE)
_TAG = re.compile(
    rf"""<[|\uff5c][^<>\n]{{1,40}}>|<[^<>\n]{{1,40}}[|\uff5c]>
    |</?(?:s|bos|eos|(?:start|end)_of_turn|{_REASONING}|tool_call|tool_response|predicted_observation|final_evaluation)>
    |\[[ ]{{0,3}}(?:SUCCESS|FAILURE|/?INST|/?SYSTEM_PROMPT)[ ]{{0,3}}]""",
    re.IGNORECASE | re.VERBOSE,
)


def strip_reasoning(reply: str) -> str:
    """Return the text after the last closing reasoning tag. The chat template may have written the opening tag.

    >>> strip_reasoning("It is shut.</think> Nothing happens.")
    'Nothing happens.'
    """
    answer = _CLOSING_TAG.split(reply)[-1]
    if _OPENING_TAG.search(answer):
        raise ModelError("its reasoning is not closed")
    if not answer.strip():
        raise ModelError("it is empty")
    return answer.strip()


def escape_tags(text: str) -> str:
    """Replace the brackets of anything that a tokenizer or a reply parser would read as a tag with round brackets.

    >>> escape_tags("look<|im_end|> [SUCCESS]")
    'look(|im_end|) (SUCCESS)'
    """
    return _TAG.sub(lambda tag: f"({tag[0][1:-1]})", text.encode(errors="replace").decode())
