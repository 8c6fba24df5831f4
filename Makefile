# Each target makes the virtual environment that it needs.
PYTHON ?= python3

.PHONY: demo test lint docs

demo: .venv/installed
	.venv/bin/python examples/van_log.py out/vans.csv
	.venv/bin/pycal report out/vans.csv --discount 0.97 --out out/vans \
		--column environment=Depot --column episode=Van --column step=Month \
		--column state=Miles --bin Miles=5000 --column "action=New engine" --column cost=Spend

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
