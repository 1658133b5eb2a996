PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test lint wheel

demo: $(VENV)/with-demo
	$(BIN)/vicinal demo -o vicinal-demo --overwrite

test: $(VENV)/with-test
	$(BIN)/pytest -n auto --maxprocesses 4 --dist loadfile

lint: $(VENV)/with-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

wheel: $(BIN)/uv
	.ci/check-wheel $(abspath $(BIN))

# uv installs in seconds what takes pip minutes.
$(BIN)/uv:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --disable-pip-version-check uv

$(VENV)/with-%: pyproject.toml $(BIN)/uv
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python --editable ".[$*]"
	touch $@
