import pytest

import wmgym
from wmgym import Episode, Scenario, Turn


def make_episodes(wins, error=None):
    return [
        Episode(
            target="T",
            scenario=Scenario(task=str(task), observation=""),
            turns=(Turn(action="", observation="", outcome="success" if won else "failure"),),
            error=error,
        )
        for task, won in enumerate(wins)
    ]


def test_the_interval_is_paired_by_task():
    mixed = make_episodes([True, False] * 50)
    assert wmgym.gain(mixed, mixed[::-1]).interval == (0, 0)
    swapped = wmgym.gain(mixed, make_episodes([False, True] * 50))
    assert swapped.before == swapped.after == 0.5 and swapped.interval == pytest.approx((-0.2, 0.2), abs=0.021)


def test_errored_episodes_are_lost_and_counted():
    gain = wmgym.gain(make_episodes([True] * 3), make_episodes([True] * 3, "ModelError: down"))
    assert (gain.before, gain.after, gain.errored) == (1, 0, (0, 3))


@pytest.mark.parametrize(("sizes", "cause"), [((3, 2), "same tasks"), ((1, 1), "two tasks")])
def test_episodes_that_cannot_be_compared_are_refused(sizes, cause):
    with pytest.raises(wmgym.ConfigError, match=cause):
        wmgym.gain(*(make_episodes([True] * size) for size in sizes))
