"""The parts of a reply that are fixed in advance."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from wmgym.core.errors import ConfigError, reraise_as, short_repr
from wmgym.core.jsondata import check_json_size, json_equal, parse_json, to_json, try_parse_json
from wmgym.core.records import PATCH_LABEL, Json, Outcome, Query
from wmgym.core.traits import ModelTraits, name_of

PARTS = ("outcome", "prefix", "suffix", "fields")
MAX_CHARACTERS = 20_000


@dataclass(frozen=True, kw_only=True)
class Pin:
    """Parts of a world model's reply that are fixed in advance. The model writes the rest.

    >>> Pin(fields={"error": "Sold out."}).holds('{"booked": false, "error": "Sold out."}', Outcome.ONGOING)
    True

    Attributes:
        outcome: "ongoing", "success" or "failure".
        prefix: The text that the observation starts with.
        suffix: The text that the observation ends with.
        fields: Keys and values that the observation, a JSON object, must have. Not with `prefix` or `suffix`.
    """

    outcome: Outcome | str | None = None
    prefix: str = ""
    suffix: str = ""
    fields: Mapping[str, Json] | None = field(default=None, hash=False)

    def __post_init__(self) -> None:
        if self.outcome is not None:
            if str(self.outcome).lower() not in list(Outcome):
                raise ConfigError(f"outcome must be one of {', '.join(Outcome)}, got {short_repr(self.outcome)}")
            object.__setattr__(self, "outcome", Outcome(self.outcome.lower()))
        if not isinstance(self.prefix, str) or not isinstance(self.suffix, str):
            raise ConfigError(f"prefix and suffix must be str, got {short_repr((self.prefix, self.suffix))}")
        if self.prefix.isspace() or self.suffix.isspace():
            raise ConfigError("a pinned prefix or suffix needs more than whitespace")
        if self.fields is not None:
            with reraise_as(ConfigError, f"fields must be a dict of JSON data, got {short_repr(self.fields)}"):
                check_json_size(fields := {**self.fields})
                object.__setattr__(self, "fields", parse_json(to_json(fields)))
        if self.fields and (self.prefix or self.suffix):
            raise ConfigError("pin either fields, or a prefix and a suffix")
        if not self.parts:
            raise ConfigError(f"a pin needs one of {', '.join(PARTS)}")
        if len(self.bare) > MAX_CHARACTERS:
            raise ConfigError(f"a pin must have at most {MAX_CHARACTERS:,} characters, got {len(self.bare):,}")

    @classmethod
    def of(cls, pin: Pin | Mapping[str, Json]) -> Pin:
        """Return a `Pin`, given a `Pin` or a dict of its arguments."""
        with reraise_as(ConfigError, f"pin must be a wmgym.Pin or a dict of {', '.join(PARTS)}"):
            return pin if isinstance(pin, Pin) else cls(**pin)

    @property
    def parts(self) -> list[str]:
        """The names of the parts that are pinned."""
        return [part for part in PARTS if getattr(self, part)]

    @property
    def bare(self) -> str:
        """The shortest observation that satisfies the pin."""
        return to_json(self.fields) if self.fields else self.prefix + self.suffix

    def holds(self, observation: str, outcome: Outcome) -> bool:
        """Return whether a reply satisfies the pin. Whitespace and the reply's patch are ignored."""
        observation = observation if PATCH_LABEL in self.bare else observation.partition(PATCH_LABEL)[0]
        text, prefix, suffix = ("".join(part.split()) for part in (observation, self.prefix, self.suffix))
        data = try_parse_json(observation) if self.fields else {}
        return (
            self.outcome in (None, outcome)
            and text.startswith(prefix)
            and text.endswith(suffix)
            and isinstance(data, dict)
            and all(key in data and json_equal(data[key], value) for key, value in (self.fields or {}).items())
        )

    def require(self, model: object) -> None:
        """Raise `ConfigError` unless the model lists each pinned part in its attribute `pinnable`."""
        if unsupported := [part for part in self.parts if part not in ModelTraits(model).pinnable]:
            remedy = "use bundled-diffusion or a diffusion: model"
            raise ConfigError(f"model {name_of(model)} cannot pin the {' or '.join(unsupported)} of a reply; {remedy}")


def refuse_pins(model: object, queries: Iterable[Query]) -> None:
    """Raise if any query has a pin. A model that supports no pins calls this in `predict`."""
    for query in queries:
        if query.pin:
            Pin.of(query.pin).require(model)
