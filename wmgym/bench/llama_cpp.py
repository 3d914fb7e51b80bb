"""llama.cpp's server, with its prompt cache."""

from __future__ import annotations

import json
import socket
import subprocess
import time
from collections import OrderedDict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import gguf

from wmgym.bench.baselines import BaselineModel
from wmgym.core.errors import ModelError
from wmgym.core.records import Query
from wmgym.core.worker.process import usable_cores
from wmgym.models.folder import CheckpointFiles
from wmgym.models.learned import MAX_REPLY_TOKENS, LearnedModel

_CONTEXT = 4096


@contextmanager
def server(model: LearnedModel, envs: int) -> Iterator[BaselineModel]:
    """Each episode keeps a slot of its own. Prompts and replies travel as token ids."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    slots = OrderedDict[object, int]((slot, slot) for slot in range(envs))

    def ask(prompt: list[int], slot: int) -> list[int]:
        fields = {"prompt": prompt, "id_slot": slot, "n_predict": MAX_REPLY_TOKENS, "samplers": ["top_k"], "top_k": 1}
        options = {"cache_prompt": True, "return_tokens": True, "response_fields": ["tokens"]}
        return _request(port, "POST", "/completion", fields | options)["tokens"]

    def complete(queries: Sequence[Query], prompts: list[list[int]]) -> list[list[int]]:
        tasks = [query.scenario.task for query in queries]
        for task in sorted(tasks, key=lambda task: task not in slots):
            slots[task] = slots.pop(task if task in slots else next(iter(slots)))
        return list(pool.map(ask, prompts, [slots[task] for task in tasks]))

    with TemporaryDirectory() as folder, ThreadPoolExecutor(envs) as pool:
        weights, log = Path(folder, "model.gguf"), Path(folder, "log")
        _convert(CheckpointFiles.read(model.folder), model.episode_tokenizer.end, weights)
        flags = f"--port {port} -np {envs} -c {envs * _CONTEXT} -t {usable_cores()} --threads-http {envs + 1}"
        command = ["llama-server", "-m", str(weights), "--host", "127.0.0.1", "--cache-ram", "0", *flags.split()]
        with log.open("wb") as output, subprocess.Popen([*command, "-lv", "1"], stdout=output, stderr=output) as own:
            try:
                while not _is_up(port):
                    if own.poll() is not None:
                        raise ModelError(f"llama-server did not start: {log.read_text(errors='replace')[-300:]}")
                    time.sleep(0.1)
                yield BaselineModel(model, complete)
            finally:
                own.kill()


def _is_up(port: int) -> bool:
    with suppress(OSError, ModelError):
        return bool(_request(port, "GET", "/health"))
    return False


def _request(port: int, method: str, path: str, body: object = None) -> Any:
    with closing(HTTPConnection("127.0.0.1", port)) as connection:
        connection.request(method, path, None if body is None else json.dumps(body))
        response = connection.getresponse()
        if response.status != 200:
            raise ModelError(f"llama-server answered {response.status}: {response.read()[:200]!r}")
        return json.load(response)


def _convert(folder: CheckpointFiles, end: int, path: Path) -> None:
    """Write the weights in 16 bits, as they are stored, with a vocabulary of placeholders."""
    shape, file = folder.shape, gguf.GGUFWriter(path, "llama")
    file.add_context_length(shape.max_position_embeddings)
    file.add_embedding_length(shape.hidden_size)
    file.add_block_count(shape.num_hidden_layers)
    file.add_feed_forward_length(shape.intermediate_size)
    file.add_head_count(shape.num_attention_heads)
    file.add_head_count_kv(shape.num_key_value_heads)
    for add in (file.add_key_length, file.add_value_length, file.add_rope_dimension_count):
        add(shape.head_dim)
    file.add_layer_norm_rms_eps(shape.rms_norm_eps)
    file.add_rope_freq_base(shape.rope_theta)
    file.add_tokenizer_model("gpt2")
    file.add_tokenizer_pre("gpt-2")
    file.add_token_list([f"t{token}" for token in range(shape.vocab_size)])
    file.add_token_merges(["t 0"])
    file.add_eos_token_id(end)
    file.add_add_bos_token(False)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, shape.num_hidden_layers)
    for name, weight in folder.weights.items():
        if "q_proj" in name or "k_proj" in name:  # llama.cpp rotates neighbours, where transformers rotates halves.
            weight = weight.reshape(-1, 2, shape.head_dim // 2, shape.hidden_size).swapaxes(1, 2).reshape(weight.shape)
        own = names.get_name(name, try_suffixes=(".weight",))
        file.add_tensor(str(own), weight.astype("float16") if weight.ndim == 2 else weight)
    file.write_header_to_file()
    file.write_kv_data_to_file()
    file.write_tensors_to_file()
    file.close()
