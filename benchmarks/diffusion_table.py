"""Masked diffusion against autoregression, on episodes of a real engine.

python benchmarks/diffusion_table.py table ALFWorld EPISODES.jsonl bundled bundled-diffusion
python benchmarks/diffusion_table.py chart ALFWorld EPISODES.jsonl bundled-diffusion > docs/diffusion.svg
"""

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
    """Return one model's metrics, given the real history. A failed prediction is a miss, and is not valid JSON."""
    model = wmgym.load_model(name, target=target)
    predict_steps(model, target, episodes[-1:])  # The first call may compile.
    started = time.process_time()
    predictions = predict_steps(model, target, episodes)
    speed = len(predictions) / (time.process_time() - started)
    structured = [
        step.predicted for step in predictions if isinstance(try_parse_json(step.real.observation), dict | list)
    ]
    generation = Generation.of(predictions, "openai-community/gpt2")
    return {
        "model": name,
        "steps": len(predictions),
        "failed": sum(step.predicted is None for step in predictions),
        "exact_match": share(step.right for step in predictions),
        "valid_json": share(bool(turn) and try_parse_json(turn.observation) is not NOT_JSON for turn in structured),
        "steps_per_cpu_second": speed,
        "right_when_sure": share(
            step.right for step in predictions if step.predicted and step.predicted.confidence >= 0.9
        ),
        "right_when_unsure": share(
            step.right for step in predictions if step.predicted and step.predicted.confidence < 0.9
        ),
    } | (asdict(generation) if generation else {})


def chart(target: wmgym.Target, episodes: Sequence[wmgym.Episode], name: str) -> str:
    """Return an SVG with a line per block size. The threshold is off, so that each block takes all its steps."""
    matches = {block: list[float]() for block in _BLOCKS}
    count = 0
    for block, block_matches in matches.items():
        for steps in (2**power for power in range(block.bit_length())):
            model = wmgym.load_model(name, target=target, block=block, steps=steps, threshold=1, max_tokens=128)
            predictions = predict_steps(model, target, episodes)
            count = len(predictions)
            block_matches.append(100 * sum(step.right for step in predictions) / count)
    low = min(95, int(min(map(min, matches.values())) // 5 * 5))

    def height(match: float) -> int:
        return round(290 - 250 * (match - low) / (100 - low))

    lines = [
        (
            block,
            _BLOCKS[block],
            [(80 + 110 * i, height(match), f"{match:.1f}%") for i, match in enumerate(block_matches)],
        )
        for block, block_matches in matches.items()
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
    parser.add_argument("--every", type=int, default=1, help="Use only every Nth episode.")
    arguments = parser.parse_args()
    target = make_target(arguments.target)
    episodes = list(islice(wmgym.read_episodes(arguments.file), 0, None, arguments.every))
    for name in arguments.models:
        output = chart(target, episodes, name) if arguments.what == "chart" else json.dumps(row(target, episodes, name))
        print(output, flush=True)


if __name__ == "__main__":
    main()
