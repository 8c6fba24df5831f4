# Each target makes the virtual environment that it needs.
PYTHON ?= python3

.PHONY: demo test lint docs

demo: .venv/installed
	.venv/bin/pycal solve models/windy_gridworld.py --epsilon 0.2 --out out

test: .venv-dev/installed
	.venv-dev/bin/pytest -q -n 2 --dist loadgroup

lint: .venv-dev/installed
	.venv-dev/bin/ruff check .
	.venv-dev/bin/ruff format --check .
	.venv-dev/bin/mypy
	.venv-dev/bin/lint-imports

docs: .venv-dev/installed
	.venv-dev/bin/mkdocs build --strict

.venv/installed: setup.cfg pyproject.toml
	$(PYTHON) -m venv .venv
	.venv/bin/pip install --quiet --editable .
	touch $@

.venv-dev/installed: setup.cfg pyproject.toml
	$(PYTHON) -m venv .venv-dev
	.venv-dev/bin/pip install --quiet --editable '.[dev]'
	touch $@
