"""A chat as one growing run of tokens, so that what was sampled is never tokenized again."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from datasets import Dataset

from wmgym.core.errors import ConfigError, DataError, reraise_as, short_repr
from wmgym.core.records import Json
from wmgym.llm.records import Message

_REPLY = "WMGYM-REPLY"
_UNTRAINED = -100


class Joints:
    """The tokens that a chat template puts around the replies.

    Attributes:
        end: The token that closes a reply.
    """

    def __init__(self, tokenizer: Any, variables: Mapping[str, Any] | None = None) -> None:
        if not hasattr(tokenizer, "chat_template"):
            raise ConfigError(f"a tokenizer is what AutoTokenizer.from_pretrained gives, not {short_repr(tokenizer)}")
        if not tokenizer.chat_template:
            raise ConfigError(f"{tokenizer.name_or_path} has no chat template; start from a chat model")
        self.tokenizer, self._variables = tokenizer, variables or {}
        self.end = self.bridge(Message(role="user", content="?"))[0]

    def opening(self, messages: Sequence[Message]) -> list[int]:
        """All before the first reply."""
        return self.tokens(self._text(messages))

    def bridge(self, message: Message) -> list[int]:
        """All between a reply and the next, from its end token on."""
        before = [Message(role="user", content="?"), Message(role="assistant", content=_REPLY)]
        return self.tokens(self._text([*before, message]).partition(_REPLY)[2])

    def tokens(self, text: str) -> list[int]:
        """Those of a text alone."""
        return self.tokenizer.encode(text, add_special_tokens=False, verbose=False)

    def _text(self, messages: Sequence[Message]) -> str:
        return self.tokenizer.apply_chat_template(
            list(messages), add_generation_prompt=True, tokenize=False, **self._variables
        )


def supervised_dataset(path: str | os.PathLike[str], tokenizer: Any, **template: Any) -> Dataset:
    """A file from `wmgym export`, for `SFTTrainer`. The tokens are those of `Rollouts`, and only replies have labels.

    Args:
        **template: Variables of the chat template, such as `enable_thinking=False`.
    """
    joints, rows = Joints(tokenizer, template), []
    with reraise_as(DataError, f"cannot read {path}"), Path(path).open(encoding="utf-8-sig") as file:
        for number, line in enumerate(file, start=1):
            with reraise_as(DataError, f"{path}, line {number} is not a conversation from `wmgym export`"):
                rows += [_row(json.loads(line)["messages"], joints)] if line.strip() else []
    if not rows:
        raise DataError(f"no conversations in {path}")
    return Dataset.from_list(rows)


def _row(messages: list[Json], joints: Joints) -> dict[str, list[int]]:
    first = [own["role"] for own in messages].index("assistant")
    tokens = joints.opening(messages[:first])
    labels = [_UNTRAINED] * len(tokens)
    for own in messages[first:]:
        replies = own["role"] == "assistant"
        more = [*joints.tokens(own["content"]), joints.end] if replies else joints.bridge(own)[1:]
        tokens += more
        labels += more if replies and own.get("weight", 1) else [_UNTRAINED] * len(more)
    return {"input_ids": tokens, "labels": labels}
