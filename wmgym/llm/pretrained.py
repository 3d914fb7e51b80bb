"""Loading a causal `transformers` checkpoint, and applying its chat template."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from wmgym.core.errors import ConfigError, DataError, reraise_as, short_repr
from wmgym.llm.messages import Message
from wmgym.llm.settings import HFSettings

NEXT_TURN = "\n\nuser:"
"""For a model without a chat template, this text ends a reply that has no end token."""
_PLAIN_TEMPLATE = (
    "{{ bos_token or '' }}{% for message in messages %}{{ message.role }}:\n{{ message.content }}"
    "{{ eos_token if message.role == 'assistant' else '' }}\n\n{% endfor %}"
    "{% if add_generation_prompt %}assistant:\n{% endif %}"
)


class Pretrained:
    """A network and its tokenizer, from a folder or the hub. A folder may hold a LoRA adapter.

    Attributes:
        ends: The ids of the tokens that end a reply.
        context: The maximum number of tokens in a prompt and its reply.
    """

    def __init__(self, checkpoint: str, settings: HFSettings) -> None:
        with reraise_as(ConfigError, f"cannot use device {short_repr(settings.device)}"):
            device = torch.zeros(1, device=settings.device).device
        source, trust = str(Path(checkpoint).expanduser()), settings.trust_remote_code
        if not Path(source).is_dir() and (checkpoint.startswith((".", "/", "~")) or checkpoint.count("/") > 1):
            raise DataError(f"{checkpoint} is not a folder")
        # Most CPUs only emulate 16 bits.
        dtype = settings.dtype or ("float32" if device.type == "cpu" else "auto")
        with reraise_as(DataError, f"cannot load {checkpoint} as a folder or from the hub"):
            self.tokenizer, self.network = self._load(source, dtype, trust)
        self.network.to(device)
        self.plain = self.tokenizer.chat_template is None
        ends = getattr(getattr(self.network, "generation_config", None), "eos_token_id", None)
        self.ends = {*(ends if isinstance(ends, list) else [ends]), self.tokenizer.eos_token_id} - {None}
        max_positions = getattr(self.network.config.get_text_config(), "max_position_embeddings", None)
        self.context: int | None = min(filter(None, (max_positions, settings.context)), default=None)
        self._variables = settings.template

    def text(self, messages: Sequence[Message]) -> str:
        """Apply the chat template. Unless the last message is the assistant's, the text ends where the reply starts."""
        return self.tokenizer.apply_chat_template(
            list(messages),
            chat_template=_PLAIN_TEMPLATE if self.plain else None,
            add_generation_prompt=messages[-1]["role"] != "assistant",
            tokenize=False,
            **self._variables,
        )

    def tokens(self, text: str) -> list[int]:
        """Tokenize a text without adding special tokens."""
        return self.tokenizer.encode(text, add_special_tokens=False, verbose=False)

    def _load(self, source: str, dtype: str, trust: bool) -> tuple[Any, Any]:
        tokenizer = AutoTokenizer.from_pretrained(source, trust_remote_code=trust)
        return tokenizer, AutoModelForCausalLM.from_pretrained(source, dtype=dtype, trust_remote_code=trust)
