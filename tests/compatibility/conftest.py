import shutil
from pathlib import Path

import pytest

from tests.compatibility.stored import V1
from wmgym.envs.webshop import target as webshop


@pytest.fixture
def stored(tmp_path, monkeypatch):
    """A copy of the stored files, as the working folder."""
    folder = shutil.copytree(V1, tmp_path / "v1").resolve()
    monkeypatch.chdir(folder)
    # A run's settings hold absolute paths, which are stored with placeholders.
    webshop_folder = Path(webshop.__file__).resolve().parent
    for path in folder.glob("runs/*/run.json"):
        path.write_text(path.read_text().replace("{folder}", str(folder)).replace("{webshop}", str(webshop_folder)))
    return folder
