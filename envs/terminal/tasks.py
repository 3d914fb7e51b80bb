"""Generated file tasks, each judged by the whole tree that it leaves."""

from __future__ import annotations

from hashlib import sha256
from random import Random

from wmgym.envs.terminal.job import Job

KINDS = ("count", "rename", "delete", "replace")
_WORDS = ("amber", "birch", "cedar", "delta", "ember", "fjord", "grove", "heron", "inlet", "jetty", "knoll", "lotus")
_NAMES = ("alpha", "budget", "draft", "ideas", "letter", "memo", "plan", "report", "survey", "todo")
_FOLDERS = ("docs", "logs", "notes")
_FINGERPRINTS = r"find . ! -type d -printf '%P\0' | LC_ALL=C sort -z | xargs -0 -r sha256sum --"


def chore(number: int) -> Job:
    """The task of a number."""
    rng, kind = Random(number), KINDS[number % len(KINDS)]
    rare, fresh, *common = rng.sample(_WORDS, 7)
    lines = {
        f"{rng.choice(_FOLDERS)}/{name}.txt": [" ".join(rng.sample(common, 2)) for _ in range(rng.randint(2, 5))]
        for name in rng.sample(_NAMES, rng.randint(4, 6))
    }
    chosen = rng.sample(list(lines), 1 if kind == "rename" else 2)
    for name in chosen:
        for _ in range(rng.randint(1, 3)):
            lines[name].insert(rng.randint(0, len(lines[name])), f"{rng.choice(common)} {rare}")
    before = {name: "".join(f"{line}\n" for line in own) for name, own in sorted(lines.items())}
    others = {name: text for name, text in before.items() if name not in chosen}
    task, after = {
        "count": (
            f'Write the number of lines with the word "{rare}", over all files, to count.txt.',
            before | {"count.txt": f"{''.join(before.values()).count(rare)}\n"},
        ),
        "rename": (
            f'Move the file that has the word "{rare}" to {fresh}.txt, in this folder.',
            others | {f"{fresh}.txt": before[chosen[0]]},
        ),
        "delete": (f'Delete each file that has the word "{rare}".', others),
        "replace": (
            f'Replace the word "{rare}" with "{fresh}" in all files.',
            {name: text.replace(rare, fresh) for name, text in before.items()},
        ),
    }[kind]
    return Job(
        kind=kind,
        task=f"{task} Change nothing else.",
        files={name: text.encode() for name, text in before.items()},
        # A last line end is not insisted on.
        check=f"[ ! -f count.txt ] || sed -i '$a\\' count.txt; {_FINGERPRINTS}",
        expected="".join(f"{sha256(text.encode()).hexdigest()}  {name}\n" for name, text in sorted(after.items())),
    )
