"""Requests per second of 64 ALFWorld sim envs, against the bare `openai` client sending the same requests.

python benchmarks/served_throughput.py MODEL URL [--prompt FORMAT] [--steps N]
"""

import argparse
import asyncio
import time
from collections.abc import Sequence
from contextlib import closing
from typing import Any

import gymnasium as gym
import openai

import wmgym

ENVS = 64


def through_wmgym(model: Any, steps: int) -> tuple[float, list[Any]]:
    """Return the requests per second, and the messages that were sent."""
    with closing(gym.make_vec("wmgym/ALFWorld-Sim-v0", ENVS, model=model, max_steps=steps)) as envs:
        envs.reset(seed=0)
        before, started = model.usage.replies, time.perf_counter()
        episodes = list(wmgym.rollout(envs, "scripted"))
        speed = (model.usage.replies - before) / (time.perf_counter() - started)
        prompter = envs.envs[0].unwrapped.model.prompter
    return speed, [
        question.messages(0) for episode in episodes for question, _, _ in prompter.training_examples(episode)
    ]


async def bare(model: str, url: str, conversations: Sequence[Any]) -> float:
    """Return the requests per second of the bare client, with 64 requests always in flight."""
    slots = asyncio.Semaphore(ENVS)
    async with openai.AsyncOpenAI(base_url=url, api_key="none") as client:

        async def send(messages: Any) -> None:
            async with slots:
                await client.chat.completions.create(model=model, messages=messages, temperature=0, max_tokens=512)

        started = time.perf_counter()
        await asyncio.gather(*map(send, conversations))
        return len(conversations) / (time.perf_counter() - started)


def main() -> None:
    """Warm the server up, and measure both clients twice, taking turns."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("url")
    parser.add_argument("--prompt")
    parser.add_argument("--steps", type=int, default=5)
    arguments = parser.parse_args()
    name = f"openai:{arguments.model}@{arguments.url}"
    model = wmgym.load_model(name, target="ALFWorld", prompt=arguments.prompt)
    through_wmgym(model, 1)
    for _ in range(2):
        wmgym_speed, conversations = through_wmgym(model, arguments.steps)
        bare_speed = asyncio.run(bare(arguments.model, arguments.url, conversations))
        speeds = f"wmgym {wmgym_speed:.1f}/s, bare client {bare_speed:.1f}/s"
        print(f"{len(conversations)} requests: {speeds}, {wmgym_speed / bare_speed:.0%}")


if __name__ == "__main__":
    main()
