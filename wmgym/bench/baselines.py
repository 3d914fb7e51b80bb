"""Other inference runtimes that run a small model's weights: two from transformers, and llama.cpp's server.

Each runtime is a context manager that yields a world model. Its libraries are optional, so it imports them itself.
"""

import json
import socket
import subprocess
import time
from collections import OrderedDict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from wmgym.core.errors import ModelError
from wmgym.core.records import Prediction, Query
from wmgym.core.worker.process import usable_cores
from wmgym.inference.decoder import Reply
from wmgym.inference.tokens import pack_tokens
from wmgym.models.checkpoint import Checkpoint
from wmgym.models.learned import MAX_REPLY_TOKENS, LearnedModel

_PAGE_SIZE = 16
_TOKENS_PER_ENV = 4096
_TIMEOUT_SECONDS = 600
_SPECULATION = "--spec-type ngram-simple --spec-ngram-simple-size-n 3 --spec-ngram-simple-size-m 8"


@dataclass(frozen=True)
class BaselineModel:
    """A world model that builds prompts and reads replies as `model` does, so that only the runtime differs.

    Attributes:
        complete: Takes the queries and their prompts. Returns each reply's tokens, with the end token if it has one.
    """

    model: LearnedModel
    complete: Callable[[Sequence[Query], list[list[int]]], list[list[int]]]

    def predict(self, queries: Sequence[Query]) -> list[Prediction]:
        """Return one prediction per query."""
        replies = self.complete(queries, [self.model.prompt(query) for query in queries])
        parts = (pack_tokens(tokens).partition(chr(self.model.episode_tokenizer.end)) for tokens in replies)
        parsed = (Reply(tokens=tokens, finished=bool(end)) for tokens, end, _ in parts)
        return list(map(self.model.prediction, queries, parsed))


@contextmanager
def hf_generate(model: LearnedModel, envs: int) -> Iterator[BaselineModel]:
    """Run plain `generate` on a padded batch. It keeps no KV cache between env steps."""
    import torch

    network, end = _load_hf_network(model), model.episode_tokenizer.end

    def complete(queries: Sequence[Query], prompts: list[list[int]]) -> list[list[int]]:
        width = max(map(len, prompts))
        tokens = torch.tensor([[end] * (width - len(prompt)) + prompt for prompt in prompts])
        mask = torch.arange(width) >= torch.tensor([[width - len(prompt)] for prompt in prompts])
        return network.generate(tokens, attention_mask=mask.long(), max_new_tokens=MAX_REPLY_TOKENS)[:, width:].tolist()

    yield BaselineModel(model, complete)


@contextmanager
def hf_continuous_batching(model: LearnedModel, envs: int) -> Iterator[BaselineModel]:
    """Run one long-lived batching manager. Its KV cache has small pages, so that steps can share their prefixes."""
    import transformers

    config = transformers.ContinuousBatchingConfig(
        page_size=_PAGE_SIZE, num_blocks=envs * _TOKENS_PER_ENV // _PAGE_SIZE, max_batch_tokens=256
    )
    with _load_hf_network(model).continuous_batching_context_manager(continuous_batching_config=config) as manager:

        def complete(queries: Sequence[Query], prompts: list[list[int]]) -> list[list[int]]:
            request_ids = [manager.add_request(prompt, max_new_tokens=MAX_REPLY_TOKENS) for prompt in prompts]
            results = [manager.get_result(timeout=_TIMEOUT_SECONDS) for _ in request_ids]
            if not all(results):
                raise ModelError("continuous batching gave no result")
            replies = {result.request_id: result.generated_tokens for result in results}
            return [replies[request_id] for request_id in request_ids]

        yield BaselineModel(model, complete)


@contextmanager
def llama_cpp_server(model: LearnedModel, envs: int, extra_flags: str = "") -> Iterator[BaselineModel]:
    """Run `llama-server`. Each episode keeps one slot of its prompt cache and one connection, and sends token ids."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    slots = OrderedDict[object, int]((slot, slot) for slot in range(envs))  # By task, least recently used first.
    connections = [HTTPConnection("127.0.0.1", port) for _ in range(envs)]

    def ask(prompt: list[int], slot: int) -> list[int]:
        fields = {"prompt": prompt, "id_slot": slot, "n_predict": MAX_REPLY_TOKENS, "samplers": ["top_k"], "top_k": 1}
        options = {"cache_prompt": True, "return_tokens": True, "response_fields": ["tokens"]}
        return _request(connections[slot], "POST", "/completion", fields | options)["tokens"]

    def complete(queries: Sequence[Query], prompts: list[list[int]]) -> list[list[int]]:
        tasks = [query.scenario.task for query in queries]
        for task in sorted(tasks, key=lambda task: task not in slots):  # Known tasks go first, to keep their slots.
            slots[task] = slots.pop(task if task in slots else next(iter(slots)))
        return list(pool.map(ask, prompts, [slots[task] for task in tasks]))

    with TemporaryDirectory() as folder, ThreadPoolExecutor(envs) as pool:
        weights, log = Path(folder, "model.gguf"), Path(folder, "log")
        _write_gguf(Checkpoint.read(model.folder), model.episode_tokenizer.end, weights)
        flags = f"--port {port} -np {envs} -c {envs * _TOKENS_PER_ENV} -t {usable_cores()} --threads-http {envs + 1}"
        flags += f" {extra_flags}"
        command = ["llama-server", "-m", str(weights), "--host", "127.0.0.1", "--cache-ram", "0", *flags.split()]
        with log.open("wb") as output, subprocess.Popen([*command, "-lv", "1"], stdout=output, stderr=output) as server:
            try:
                while not _is_up(port):
                    if server.poll() is not None:
                        raise ModelError(f"llama-server did not start: {log.read_text(errors='replace')[-300:]}")
                    time.sleep(0.1)
                yield BaselineModel(model, complete)
            finally:
                server.kill()
                for connection in connections:
                    connection.close()


def llama_cpp_speculative(model: LearnedModel, envs: int) -> AbstractContextManager[BaselineModel]:
    """Run `llama-server` with its n-gram speculative decoding, which helps some models and slows others."""
    return llama_cpp_server(model, envs, _SPECULATION)


def _load_hf_network(model: LearnedModel) -> Any:
    import transformers

    transformers.logging.disable_progress_bar()  # type: ignore[no-untyped-call]
    return transformers.AutoModelForCausalLM.from_pretrained(model.folder, dtype="float32")


def _is_up(port: int) -> bool:
    with suppress(OSError, ModelError), closing(HTTPConnection("127.0.0.1", port)) as connection:
        return bool(_request(connection, "GET", "/health"))
    return False


def _request(connection: HTTPConnection, method: str, path: str, body: object = None) -> Any:
    message = (method, path, None if body is None else json.dumps(body))
    try:
        connection.request(*message)
        response = connection.getresponse()
    except ConnectionError:  # The server closes a connection that has been idle for five seconds.
        connection.close()
        connection.request(*message)
        response = connection.getresponse()
    if response.status != 200:
        raise ModelError(f"llama-server answered {response.status}: {response.read()[:200]!r}")
    return json.load(response)


def _write_gguf(checkpoint: Checkpoint, end: int, path: Path) -> None:
    """Write the weights in 16 bits, as in the checkpoint, with a vocabulary of placeholders."""
    import gguf

    config, file = checkpoint.config, gguf.GGUFWriter(path, "llama")
    file.add_context_length(config.max_position_embeddings)
    file.add_embedding_length(config.hidden_size)
    file.add_block_count(config.num_hidden_layers)
    file.add_feed_forward_length(config.intermediate_size)
    file.add_head_count(config.num_attention_heads)
    file.add_head_count_kv(config.num_key_value_heads)
    for add in (file.add_key_length, file.add_value_length, file.add_rope_dimension_count):
        add(config.head_dim)
    file.add_layer_norm_rms_eps(config.rms_norm_eps)
    file.add_rope_freq_base(config.rope_theta)
    file.add_tokenizer_model("gpt2")
    file.add_tokenizer_pre("gpt-2")
    file.add_token_list([f"t{token}" for token in range(config.vocab_size)])
    file.add_token_merges(["t 0"])
    file.add_eos_token_id(end)
    file.add_add_bos_token(False)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    for name, weight in checkpoint.weights.items():
        if "q_proj" in name or "k_proj" in name:  # RoPE pairs neighbours in llama.cpp, halves in transformers.
            weight = (
                weight.reshape(-1, 2, config.head_dim // 2, config.hidden_size).swapaxes(1, 2).reshape(weight.shape)
            )
        gguf_name = names.get_name(name, try_suffixes=(".weight",))
        file.add_tensor(str(gguf_name), weight.astype("float16") if weight.ndim == 2 else weight)
    file.write_header_to_file()
    file.write_kv_data_to_file()
    file.write_tensors_to_file()
    file.close()
