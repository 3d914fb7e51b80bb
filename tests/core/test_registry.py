from typing import Literal

import pytest

import wmgym
from tests.doubles import Stairs
from wmgym.core import registry


class Options(Stairs):
    def __init__(
        self,
        *,
        count: "int | None" = None,
        rate: float = 0,
        flag: bool = True,
        text: str = "",
        either: int | str = 0,
        choice: Literal["1", "2"] = "1",
        bare=None,
    ):
        self.options = {name: value for name, value in locals().items() if name != "self"}


@pytest.fixture(autouse=True)
def registered(monkeypatch):
    monkeypatch.setitem(registry._TARGETS, "Options", Options)


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("count", "3", 3),
        ("count", "many", "many"),
        ("rate", "0.5", 0.5),
        ("flag", "False", False),
        ("text", "007", "007"),
        ("either", "3", "3"),
        ("choice", "2", "2"),
        ("bare", "3", "3"),
    ],
)
def test_text_is_converted_only_where_the_annotation_asks_for_a_number_or_a_bool(name, text, expected):
    value = registry.make_target("Options", **{name: text}).options[name]
    assert value == expected and type(value) is type(expected)


def count_to(self, size: int = 1):
    self.numbers = range(size)


@pytest.mark.parametrize(
    ("members", "options", "cause"),
    [
        ({"__init__": count_to}, {"size": "abc"}, "size='abc': .*valid integer"),
        ({"rules": wmgym.Rules}, {}, r"write Rules\(\)"),
    ],
)
def test_common_mistakes_in_a_new_target_are_named(monkeypatch, members, options, cause):
    monkeypatch.setitem(registry._TARGETS, "Options", type("Mine", (Stairs,), members))
    with pytest.raises(wmgym.ConfigError, match=cause):
        registry.make_target("Options", **options)
