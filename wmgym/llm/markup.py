"""The tags that structure a conversation: taken out of replies, and made harmless in text that is quoted to a model."""

from __future__ import annotations

import re

from wmgym.core.errors import ModelError

_REASONING = "think|thinking|reasoning"
_OPENS, _CLOSES = (re.compile(f"<{slash}(?:{_REASONING})>", re.IGNORECASE) for slash in ("", "/"))
_TAG = re.compile(
    rf"""<[|\uff5c][^<>\n]{{1,40}}>|<[^<>\n]{{1,40}}[|\uff5c]>
    |</?(?:s|bos|eos|(?:start|end)_of_turn|{_REASONING}|tool_call|tool_response|predicted_observation|final_evaluation)>
    |\[[ ]{{0,3}}(?:SUCCESS|FAILURE|/?INST|/?SYSTEM_PROMPT)[ ]{{0,3}}]""",
    re.IGNORECASE | re.VERBOSE,
)


def strip_reasoning(reply: str) -> str:
    """What follows the last closing tag. A chat template may have written the opening one.

    >>> strip_reasoning("It is shut.</think> Nothing happens.")
    'Nothing happens.'
    """
    answer = _CLOSES.split(reply)[-1]
    if _OPENS.search(answer):
        raise ModelError("its reasoning is not closed")
    if not answer.strip():
        raise ModelError("it is empty")
    return answer.strip()


def escape_tags(text: str) -> str:
    """The text with round brackets on whatever a tokenizer or a parser of replies would take for a tag.

    >>> escape_tags("look<|im_end|> [SUCCESS]")
    'look(|im_end|) (SUCCESS)'
    """
    return _TAG.sub(lambda tag: f"({tag[0][1:-1]})", text.encode(errors="replace").decode())
