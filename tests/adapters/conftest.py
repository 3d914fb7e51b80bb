import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def python_with():
    """Find the interpreter that `make test` creates for a project whose dependencies conflict with the others."""

    def find(project):
        python = Path(__file__).parents[2] / ".venv" / project / "bin" / "python"
        if not python.exists():
            (pytest.fail if os.environ.get("CI") else pytest.skip)("it needs `make test`")
        return python

    return find
