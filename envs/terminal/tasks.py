"""Generated file tasks. The check compares the whole file tree with the expected tree."""

from hashlib import sha256
from random import Random

from wmgym.envs.common.shell.engine import Job

KINDS = ("count", "rename", "delete", "replace")
_WORDS = ("amber", "birch", "cedar", "delta", "ember", "fjord", "grove", "heron", "inlet", "jetty", "knoll", "lotus")
_NAMES = ("alpha", "budget", "draft", "ideas", "letter", "memo", "plan", "report", "survey", "todo")
_FOLDERS = ("docs", "logs", "notes")
_HASH_ALL_FILES = r"find . ! -type d -printf '%P\0' | LC_ALL=C sort -z | xargs -0 -r sha256sum --"


def generate_file_task(number: int) -> Job:
    """Return the task with this number."""
    rng = Random(number)
    kind = KINDS[number % len(KINDS)]
    word, new_word, *filler = rng.sample(_WORDS, 7)
    lines = {
        f"{rng.choice(_FOLDERS)}/{name}.txt": [" ".join(rng.sample(filler, 2)) for _ in range(rng.randint(2, 5))]
        for name in rng.sample(_NAMES, rng.randint(4, 6))
    }
    files_with_word = rng.sample(list(lines), 1 if kind == "rename" else 2)
    for name in files_with_word:
        for _ in range(rng.randint(1, 3)):
            lines[name].insert(rng.randint(0, len(lines[name])), f"{rng.choice(filler)} {word}")
    before = {name: "\n".join(lines[name]) + "\n" for name in sorted(lines)}
    other_files = {name: text for name, text in before.items() if name not in files_with_word}
    if kind == "count":
        task = f'Write the number of lines with the word "{word}", over all files, to count.txt.'
        after = before | {"count.txt": f"{''.join(before.values()).count(word)}\n"}
    elif kind == "rename":
        task = f'Move the file that has the word "{word}" to {new_word}.txt, in this folder.'
        after = other_files | {f"{new_word}.txt": before[files_with_word[0]]}
    elif kind == "delete":
        task = f'Delete each file that has the word "{word}".'
        after = other_files
    else:
        task = f'Replace the word "{word}" with "{new_word}" in all files.'
        after = {name: text.replace(word, new_word) for name, text in before.items()}
    return Job(
        kind=kind,
        task=f"{task} Change nothing else.",
        files={name: text.encode() for name, text in before.items()},
        # `sed` adds a missing final newline to count.txt, so that the agent need not write one.
        check=f"[ ! -f count.txt ] || sed -i '$a\\' count.txt; {_HASH_ALL_FILES}",
        expected="".join(f"{sha256(text.encode()).hexdigest()}  {name}\n" for name, text in sorted(after.items())),
    )
