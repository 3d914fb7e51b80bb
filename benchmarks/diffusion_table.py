"""Masked diffusion against autoregression, on episodes of a real engine.

python benchmarks/diffusion_table.py table ALFWorld EPISODES.jsonl bundled bundled-diffusion
python benchmarks/diffusion_table.py chart ALFWorld EPISODES.jsonl bundled-diffusion > docs/diffusion.svg
"""

from __future__ import annotations

import argparse
import json
import time
from collections.abc import Sequence
from dataclasses import asdict
from itertools import islice
from pathlib import Path

from jinja2 import Template

import wmgym
from wmgym.core.jsondata import NOT_JSON, try_parse_json
from wmgym.core.registry import make_target
from wmgym.evaluation.accuracy import predict_steps, share
from wmgym.evaluation.generation import Generation

_BLOCKS = {2: "#999999", 4: "#2a6fbb", 8: "#d9822b", 16: "#3d9970"}
_CHART = """\
<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 640 330" font-family="sans-serif" font-size="13">
<rect width="640" height="330" fill="white"/>
<text x="12" y="22" font-weight="bold">{{ target }}: exact match on {{ count }} steps, by steps per block</text>
{%- for value, y in ticks %}
<path d="M60 {{ y }}H540" stroke="#ddd"/><text x="52" y="{{ y + 4 }}" text-anchor="end" fill="#666">{{ value }}%</text>
{%- endfor %}
{%- for steps in (1, 2, 4, 8, 16) %}
<text x="{{ 80 + 110 * loop.index0 }}" y="315" text-anchor="middle" fill="#666">{{ steps }}</text>
{%- endfor %}
{%- for block, colour, points in lines %}
<polyline points="{% for x, y, _ in points %}{{ x }},{{ y }} {% endfor %}" fill="none" stroke="{{ colour }}"/>
{%- for x, y, match in points %}
<circle cx="{{ x }}" cy="{{ y }}" r="4" fill="{{ colour }}"><title>{{ match }}</title></circle>
{%- endfor %}
<text x="556" y="{{ 40 + 20 * loop.index }}" fill="{{ colour }}">block {{ block }}</text>
{%- endfor %}
</svg>"""


def row(target: wmgym.Target, episodes: Sequence[wmgym.Episode], name: str) -> dict[str, object]:
    """One model's figures, given the real history. A failed prediction is a miss, and is not valid JSON."""
    model = wmgym.load_model(name, target=target)
    predict_steps(model, target, episodes[-1:])  # The first call may compile.
    started = time.process_time()
    guesses = predict_steps(model, target, episodes)
    speed = len(guesses) / (time.process_time() - started)
    structured = [own.predicted for own in guesses if isinstance(try_parse_json(own.real.observation), dict | list)]
    generation = Generation.of(guesses, "openai-community/gpt2")
    return {
        "model": name,
        "steps": len(guesses),
        "failed": sum(own.predicted is None for own in guesses),
        "exact_match": share(own.right for own in guesses),
        "valid_json": share(bool(own) and try_parse_json(own.observation) is not NOT_JSON for own in structured),
        "steps_per_cpu_second": speed,
        "right_when_sure": share(own.right for own in guesses if own.predicted and own.predicted.confidence >= 0.9),
        "right_when_unsure": share(own.right for own in guesses if own.predicted and own.predicted.confidence < 0.9),
    } | (asdict(generation) if generation else {})


def chart(target: wmgym.Target, episodes: Sequence[wmgym.Episode], name: str) -> str:
    """A line for each block size. The threshold is off, so that each block takes all its steps."""
    matches, count = {block: list[float]() for block in _BLOCKS}, 0
    for block, own in matches.items():
        for steps in (2**power for power in range(block.bit_length())):
            model = wmgym.load_model(name, target=target, block=block, steps=steps, threshold=1, max_tokens=128)
            count = len(guesses := predict_steps(model, target, episodes))
            own.append(100 * sum(guess.right for guess in guesses) / count)
    low = min(95, int(min(map(min, matches.values())) // 5 * 5))

    def height(match: float) -> int:
        return round(290 - 250 * (match - low) / (100 - low))

    lines = [
        (block, _BLOCKS[block], [(80 + 110 * i, height(match), f"{match:.1f}%") for i, match in enumerate(own)])
        for block, own in matches.items()
    ]
    ticks = [(value, height(value)) for value in range(low, 101, 5)]
    return Template(_CHART, autoescape=True).render(target=target.name, count=count, ticks=ticks, lines=lines)


def main() -> None:
    """Print a line of JSON per model, or the chart."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("what", choices=("table", "chart"))
    parser.add_argument("target")
    parser.add_argument("file", type=Path)
    parser.add_argument("models", nargs="+")
    parser.add_argument("--every", type=int, default=1, help="Take only every so many episodes.")
    given = parser.parse_args()
    target, episodes = make_target(given.target), list(islice(wmgym.read_episodes(given.file), 0, None, given.every))
    for name in given.models:
        print(
            chart(target, episodes, name) if given.what == "chart" else json.dumps(row(target, episodes, name)),
            flush=True,
        )


if __name__ == "__main__":
    main()
