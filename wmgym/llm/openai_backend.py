"""The backend for "openai:" models, which calls a server that implements OpenAI's chat API."""

from __future__ import annotations

import asyncio
import os
import re
import threading
import weakref
from collections.abc import Sequence
from typing import Any

import openai

from wmgym.core.errors import ConfigError, ModelError
from wmgym.llm.messages import Completion, Request, TooLongError
from wmgym.llm.settings import OpenAISettings

_TOO_LONG = re.compile(r"context (?:length|size|window)|context_length|too long|max.model.len|maximum model", re.I)
"""How OpenAI, vLLM, SGLang, llama.cpp and transformers say that a prompt is too long. They share no error code."""
_NORMAL_FINISH_REASONS = ("stop", "eos", "eos_token", "end_turn", "stop_sequence")
_CHARACTERS_PER_TOKEN = 3
_SHOWN_CHARACTERS = 300


class OpenAIBackend:
    """Sends requests with the `openai` client, which retries failed requests and honours `Retry-After`.

    The client runs on a private event loop, so that a deadline or Ctrl-C can cancel a request from any thread.
    """

    is_stochastic = True

    def __init__(self, model: str, url: str, *, settings: OpenAISettings) -> None:
        self._model, self._url, self._settings = model, url, settings
        self._key = os.environ.get(settings.key_env or "OPENAI_API_KEY", "").strip()
        if settings.key_env and not self._key:
            raise ConfigError("key_env must be the name of an environment variable, but that variable is empty")
        if not re.fullmatch("[!-~]*", self._key):
            raise ConfigError("the API key must have only printable ASCII characters and no spaces")
        self._lock = threading.Lock()
        self._session: _Session | None = None

    def complete(self, requests: Sequence[Request]) -> list[Completion | ModelError]:
        """Send the requests concurrently, and return one result per request."""
        with self._lock:
            # A forked process inherits the sockets but not the thread, so it needs a new session.
            if self._session is None or self._session.pid != os.getpid():
                self._session = _Session(self._url, self._key, self._settings)
            session = self._session

        async def send_all() -> list[Completion | ModelError]:
            return await asyncio.gather(*(self._send(session, request) for request in requests))

        future = asyncio.run_coroutine_threadsafe(send_all(), session.loop)
        try:
            return future.result()
        finally:
            future.cancel()

    async def _send(self, session: _Session, request: Request) -> Completion | ModelError:
        settings = self._settings
        estimate = sum(len(message["content"]) for message in request.messages) // _CHARACTERS_PER_TOKEN
        if settings.context and estimate + settings.max_tokens > settings.context:
            return TooLongError(f"about {estimate} tokens and max_tokens do not fit in context={settings.context}")
        fields = {"temperature": settings.temperature, "max_tokens": settings.max_tokens, "seed": request.seed}
        body = {name: value for name, value in (fields | settings.extra).items() if value is not None}
        try:
            async with session.semaphore, asyncio.timeout(settings.deadline):
                response = await session.client.chat.completions.create(
                    model=self._model, messages=[], extra_body=body | {"messages": list(request.messages)}
                )
        except TimeoutError:
            return ModelError(f"no reply within the deadline of {settings.deadline:g} s")
        except (openai.OpenAIError, ValueError) as error:
            reason = " ".join(f"{type(error).__name__}: {error}".split())
            reason = (reason.replace(self._key, "***") if self._key else reason)[:_SHOWN_CHARACTERS]
            if isinstance(error, openai.NotFoundError):
                reason += "; check the model's name, and that the URL ends in /v1"
            refused = isinstance(error, openai.APIStatusError) and error.status_code in (400, 413, 422)
            return TooLongError(reason) if refused and _TOO_LONG.search(str(error)) else ModelError(reason)
        try:
            return self._to_completion(response, body.get("max_tokens"))
        except (AttributeError, IndexError, TypeError):
            return ModelError("the server's answer is not a chat completion; does the URL end in /v1?")

    def _to_completion(self, response: Any, max_tokens: Any) -> Completion | ModelError:
        choice = response.choices[0]
        text, reason = choice.message.content, choice.finish_reason
        prompt_tokens = getattr(response.usage, "prompt_tokens", 0) or 0
        reply_tokens = getattr(response.usage, "completion_tokens", 0) or 0
        if not text and self._settings.reasoning_field:
            text = getattr(choice.message, "reasoning_content", None) or getattr(choice.message, "reasoning", None)
        if not isinstance(text, str | None):
            raise TypeError(text)
        cut_off: str | None = f"finish_reason {reason}"
        if reason == "length":
            if max_tokens and 0 < reply_tokens < max_tokens:
                return TooLongError(f"the prompt of {prompt_tokens} tokens left room for only {reply_tokens} more")
            cut_off = f"{cut_off}; raise max_tokens"
        elif reason in _NORMAL_FINISH_REASONS or (reason is None and 0 < reply_tokens < (max_tokens or 0)):
            cut_off = None
        return Completion(text=text or "", cut_off=cut_off, prompt_tokens=prompt_tokens, completion_tokens=reply_tokens)


class _Session:
    """A client, and the thread that runs its event loop for as long as this object lives."""

    def __init__(self, url: str, key: str, settings: OpenAISettings) -> None:
        self.pid, self.loop = os.getpid(), asyncio.new_event_loop()
        self.semaphore = asyncio.Semaphore(settings.concurrency)
        # The client requires a key, which a local server ignores.
        self.client = openai.AsyncOpenAI(
            base_url=url, api_key=key or "none", timeout=settings.timeout, max_retries=settings.retries
        )
        threading.Thread(target=_run_event_loop, args=(self.loop, self.client), daemon=True).start()
        weakref.finalize(self, self.loop.call_soon_threadsafe, self.loop.stop).atexit = False


def _run_event_loop(loop: asyncio.AbstractEventLoop, client: openai.AsyncOpenAI) -> None:
    loop.run_forever()
    loop.run_until_complete(client.close())
    loop.close()
