"""The measured figures of a bundled model, which are stored in `scores.json` beside its weights.

The file has `version` (1), `tests` and `measurements`. `tests` maps an id to a test's `label`, its `method`, the
`command` that repeats it (null if there is none) and, where known, its numbers of `episodes` and `steps`.
Each item of `measurements` has the fields of `Measurement`.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal


@dataclass(frozen=True, kw_only=True)
class Measurement:
    """One figure. It has either a `value`, or a `count` and a `sample_size`.

    Attributes:
        test: The id of the test that gave the figure.
        unit: How `value` is printed. A share is stored as a fraction and printed as a percentage.
        interval: The 95% interval of a ratio or a share.
        headline: The figure's words in the summary, with `{}` in place of the figure. Most figures have none.
    """

    test: str
    metric: str
    value: float | str | None = None
    unit: Literal["share", "ratio", "number", "text"] = "share"
    count: int | None = None
    sample_size: int | None = None
    interval: Sequence[float] = ()
    headline: str | None = None

    def __str__(self) -> str:
        if self.value is None:
            return f"{self.count:,} of {self.sample_size:,}"
        if isinstance(self.value, str):
            return self.value
        if self.unit == "share":
            return f"{100 * self.value:g}%"
        if self.unit == "ratio":
            return f"{self.value:.3f}"
        return f"{self.value:,}"


def fidelity_summary(model_folder: Path) -> str:
    """Return one line with a model's verdict, exact match and exploit rate, or "not measured".

    >>> fidelity_summary(Path(__file__).parents[1] / "alfworld" / "model")  # doctest: +ELLIPSIS
    '..., exact match ...%, lookup table ...%, exploit rate ...%'
    """
    path = model_folder / "scores.json"
    if not path.is_file():
        return "not measured"
    scores = json.loads(path.read_text(encoding="utf-8"))
    measurements = [Measurement(**fields) for fields in scores["measurements"]]
    return ", ".join(measurement.headline.format(measurement) for measurement in measurements if measurement.headline)
