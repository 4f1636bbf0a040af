PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALLED := $(VENV)/.installed

.PHONY: demo test guides oldest gpu lint docs install

demo: $(INSTALLED)
	$(BIN)/scotopic demo

test: $(INSTALLED)
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest --numprocesses 2 --dist loadfile

# The commands of docs/guide-*.md as they are written, with a check of the figures that they show.
guides: $(INSTALLED)
	$(BIN)/python scripts/check_guides.py

# The tests, at the lower bounds of pyproject.toml. Old releases warn of each other's deprecations.
oldest:
	$(PYTHON) -m venv $(VENV)-oldest
	grep -v setuptools pyproject.toml | grep -oE '[a-z0-9-]+>=[0-9.]+' | sed 's/>=/==/' > $(VENV)-oldest/bounds.txt
	$(VENV)-oldest/bin/python -m pip install --constraint $(VENV)-oldest/bounds.txt --editable ".[dev]"
	OMP_NUM_THREADS=1 $(VENV)-oldest/bin/python -m pytest --numprocesses 2 --dist loadfile -W ignore::DeprecationWarning

gpu: $(INSTALLED)
	@$(BIN)/python -c 'import sys, torch; sys.exit(not torch.accelerator.is_available() and "PyTorch finds no GPU here.")'
	$(BIN)/python -m pytest tests/training/test_accelerators.py
	$(BIN)/python benchmarks/speed/training.py

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(INSTALLED)
	$(BIN)/mkdocs build

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(not (3, 11) <= sys.version_info < (3, 15) and "The pinned versions need Python 3.11 to 3.14: name one with make PYTHON=python3.11. On a newer one, run: pip install .")'
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --constraint constraints.txt --editable ".[dev]"
	touch $@
