"""The README's chart of speed ratios, from the files of `wmgym bench --json`.

python benchmarks/chart.py alfworld.json scienceworld.json textworld.json > docs/speed.svg
"""

import json
import math
import sys
from pathlib import Path

from jinja2 import Template

_LEFT, _DECADE, _ROW = 470, 78, 24
_CHART = """\
<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 800 {{ height }}" font-family="sans-serif" font-size="13">
<rect width="800" height="{{ height }}" fill="white"/>
<text x="12" y="24" font-weight="bold">Steps per second: how many times faster, on the same {{ cores }} cores</text>
{%- for tick, x in ticks %}
<path d="M{{ x }} 38V{{ height - 24 }}" stroke="#ddd"/>
<text x="{{ x }}" y="{{ height - 8 }}" text-anchor="middle" fill="#666">{{ tick }}</text>
{%- endfor %}
{%- for target, name, value, x, y in bars %}
<text x="12" y="{{ y + 4 }}" font-weight="bold">{{ target }}</text>
<text x="{{ left - 22 }}" y="{{ y + 4 }}" text-anchor="end">{{ name }}</text>
<path d="M{{ left }} {{ y }}H{{ x }}" stroke="#2a6fbb" stroke-width="14"/>
<text x="{{ [x, left] | max + 6 }}" y="{{ y + 4 }}">{{ value }}</text>
{%- endfor %}
</svg>"""


def main() -> None:
    """Print an SVG with one bar per speed ratio, on a log scale. The ratios of a single sim env are left out."""
    benchmarks = [json.loads(Path(name).read_bytes()) for name in sys.argv[1:]]
    bars = []
    for benchmark in benchmarks:
        shown = {name: ratio for name, ratio in benchmark["ratios"].items() if not name.startswith("one ")}
        for i, (name, ratio) in enumerate(shown.items()):
            label = name.partition(", o")[0].replace("against the", "vs")
            value = f"{ratio:,.0f}" if ratio >= 10 else f"{ratio:.1f}"
            x = round(_LEFT + _DECADE * math.log10(ratio))
            bars.append(("" if i else benchmark["target"], label, value, x, 52 + _ROW * len(bars)))
    ticks = [(f"{10**power:,}", _LEFT + _DECADE * power) for power in range(4)]
    sizes = {"left": _LEFT, "height": 66 + _ROW * len(bars), "cores": benchmarks[0]["cores"]}
    print(Template(_CHART, autoescape=True).render(bars=bars, ticks=ticks, **sizes))


if __name__ == "__main__":
    main()
