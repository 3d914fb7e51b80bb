PYTHON ?= python3
BIN := .venv/bin
# ALFWorld's planner is built by a program called `python`, which many systems lack.
export PATH := $(PATH):$(abspath $(BIN))
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt

.PHONY: demo test lint docs

demo: .venv/demo-installed
	$(BIN)/wmgym check ALFWorld --truth rules --json report.json --html report.html

test: .venv/dev-installed .venv/openenv/installed .venv/verifiers/installed
	WMGYM_CACHE=.venv/cache $(BIN)/wmgym setup appworld --minutes 1
	$(BIN)/python -m pytest --numprocesses 2 --dist worksteal

lint: .venv/dev-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy -p wmgym
	$(BIN)/lint-imports --no-logo

docs: .venv/docs-installed
	NO_MKDOCS_2_WARNING=1 $(BIN)/mkdocs build --strict

# OpenEnv and verifiers want other versions of mcp. Each gets a Python that finds its own packages before the rest.
.venv/%/installed: setup.cfg | .venv/dev-installed
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $(@D)
	$(BIN)/uv pip install --quiet --python $(@D) "$$(grep -i '^$*==' constraints.txt)"
	$(BIN)/python -c 'import site; print(f"import site; site.addsitedir({site.getsitepackages()[0]!r})")' \
		> "$$(echo $(@D)/lib/*/site-packages)/shared.pth"
	touch $@

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/demo-installed: setup.cfg constraints.txt | $(BIN)/python
	$(INSTALL) --editable '.[alfworld]'
	touch $@

.venv/docs-installed: setup.cfg constraints.txt | $(BIN)/python
	$(INSTALL) --editable '.[docs]'
	touch $@

# uv downloads and compiles side by side. Torch comes from pip, whose settings may name a build for this machine.
.venv/dev-installed: setup.cfg constraints.txt | $(BIN)/python
	$(INSTALL) --no-deps uv torch bfcl-eval==2026.3.23
	$(BIN)/uv pip install --quiet --python .venv --constraint constraints.txt \
		--editable '.[alfworld,scienceworld,textworld,web,hf,openai,mcp,mauve,trl,minari,ray,bench,docs,dev]'
	touch $@ .venv/demo-installed .venv/docs-installed
