PYTHON ?= python3
BIN := .venv/bin
PYTEST := PYTHONDONTWRITEBYTECODE= $(BIN)/pytest -q -n 2 --dist loadgroup

.PHONY: demo test test-all benchmark clean

demo: .venv/installed
	$(BIN)/enumsr fit examples/assay.csv

test: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	@# The kernels compile on one core while mypy takes the other.
	$(BIN)/python -c "from enumsr.fitting.warm_up import warm_up; warm_up()" & \
		$(BIN)/mypy; status=$$?; wait; exit $$status
	$(PYTEST) -m "not slow"

test-all: test
	$(PYTEST) -m slow

benchmark: .venv/installed-peers
	$(BIN)/python -m benchmarks.recovery classic

clean:
	rm -rf .venv dist

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --no-compile --editable .
	touch $@

.venv/installed-%: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --no-compile --editable ".[$*]"
	touch $@ .venv/installed
