"""Tokenizing a chat message by message, so that sampled tokens are never tokenized again."""

import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from datasets import Dataset

from wmgym.core.errors import ConfigError, DataError, reraise_as, short_repr
from wmgym.core.records import Json
from wmgym.llm.messages import Message

_REPLY_PLACEHOLDER = "WMGYM-REPLY"
_IGNORED_LABEL = -100


class TemplateTokens:
    """The tokens that a chat template puts around the replies. `end` is the token that closes a reply."""

    def __init__(self, tokenizer: Any, variables: Mapping[str, Any] | None = None) -> None:
        if not hasattr(tokenizer, "chat_template"):
            raise ConfigError(f"tokenizer must come from AutoTokenizer.from_pretrained, got {short_repr(tokenizer)}")
        if not tokenizer.chat_template:
            raise ConfigError(f"{tokenizer.name_or_path} has no chat template; start from a chat model")
        self.tokenizer, self._variables = tokenizer, variables or {}
        self.end = self.between_replies(Message(role="user", content="?"))[0]

    def opening(self, messages: Sequence[Message]) -> list[int]:
        """Return the tokens before the first reply."""
        return self.tokens(self._text(messages))

    def between_replies(self, message: Message) -> list[int]:
        """Return the tokens from the end token of one reply, through `message`, to the start of the next reply."""
        before = [Message(role="user", content="?"), Message(role="assistant", content=_REPLY_PLACEHOLDER)]
        return self.tokens(self._text([*before, message]).partition(_REPLY_PLACEHOLDER)[2])

    def tokens(self, text: str) -> list[int]:
        """Tokenize a text without the chat template."""
        return self.tokenizer.encode(text, add_special_tokens=False, verbose=False)

    def _text(self, messages: Sequence[Message]) -> str:
        return self.tokenizer.apply_chat_template(
            list(messages), add_generation_prompt=True, tokenize=False, **self._variables
        )


def supervised_dataset(path: str | os.PathLike[str], tokenizer: Any, **template: Any) -> Dataset:
    """Return a dataset for `SFTTrainer`. It has the same tokens as `Rollouts`, and only the replies have labels.

    Args:
        path: A file from `wmgym export`.
        tokenizer: A `transformers` tokenizer with a chat template.
        **template: Variables of the chat template, such as `enable_thinking=False`.
    """
    template_tokens, rows = TemplateTokens(tokenizer, template), []
    with reraise_as(DataError, f"cannot read {path}"), Path(path).open(encoding="utf-8-sig") as file:
        for number, line in enumerate(file, start=1):
            with reraise_as(DataError, f"{path}, line {number} is not a conversation from `wmgym export`"):
                if line.strip():
                    rows.append(_tokenize_conversation(json.loads(line)["messages"], template_tokens))
    if not rows:
        raise DataError(f"no conversations in {path}")
    return Dataset.from_list(rows)


def _tokenize_conversation(messages: list[Json], template: TemplateTokens) -> dict[str, list[int]]:
    first_reply = [message["role"] for message in messages].index("assistant")
    tokens = template.opening(messages[:first_reply])
    labels = [_IGNORED_LABEL] * len(tokens)
    for message in messages[first_reply:]:
        is_reply = message["role"] == "assistant"
        if is_reply:
            new = [*template.tokens(message["content"]), template.end]
        else:
            new = template.between_replies(message)[1:]
        tokens += new
        labels += new if is_reply and message.get("weight", 1) else [_IGNORED_LABEL] * len(new)
    return {"input_ids": tokens, "labels": labels}
