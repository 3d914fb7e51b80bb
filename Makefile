PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt --editable

.PHONY: demo test lint

demo: .venv/demo-installed
	$(BIN)/wmgym check ALFWorld --episodes 12 --json report.json --html report.html

test: .venv/dev-installed
	WMGYM_CACHE=.venv/cache $(BIN)/wmgym setup appworld
	$(BIN)/python -m pytest --numprocesses 2 --dist worksteal

lint: .venv/dev-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy -p wmgym

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/demo-installed: setup.cfg constraints.txt | $(BIN)/python
	$(INSTALL) '.[alfworld]'
	touch $@

.venv/dev-installed: setup.cfg constraints.txt | $(BIN)/python
	$(INSTALL) '.[alfworld,scienceworld,textworld,hf,openai,mcp,ray,bench,dev]'
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --no-deps bfcl-eval==2026.3.23
	touch $@ .venv/demo-installed
