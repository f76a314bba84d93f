# `make run` runs the main job and `make test` the tests. Both first set up a virtual environment.
PYTHON ?= python3
VENV ?= .venv
# pip shows its progress on a terminal, and only errors in a log.
INSTALL ?= $(VENV)/bin/python -m pip install $(if $(MAKE_TERMOUT),,-qq) --disable-pip-version-check
LUIGI = $(VENV)/bin/luigi --module workflows

.PHONY: run test lint

run: $(VENV)/.installed
	@if $(LUIGI) recsys.DownloadDataset --dataset ml-100k; then \
		$(LUIGI) EvaluateGHRS; \
	else \
		echo "ML-100K is not available, so this runs on the synthetic demo data."; \
		$(LUIGI) EvaluateGHRS --dataset demo; \
	fi

test: $(VENV)/.installed-dev
	$(VENV)/bin/pytest -q -n auto --dist worksteal

lint: $(VENV)/.installed-dev
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/lint-imports --no-cache
	$(VENV)/bin/mypy

$(VENV)/bin/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: setup.cfg constraints.txt | $(VENV)/bin/python
	@echo "Installing into $(VENV). This takes a few minutes, since torch is several GB."
	@$(INSTALL) -c constraints.txt -e .
	@touch $@

$(VENV)/.installed-dev: setup.cfg constraints.txt | $(VENV)/bin/python
	$(INSTALL) -c constraints.txt -e ".[peers,dev]"
	@touch $@ $(VENV)/.installed
