PYTHON ?= python3
BIN := .venv/bin
PYTEST := $(BIN)/pytest -q -n 2 --dist loadgroup --no-loadscope-reorder

# Modules are compiled on first use, which is far quicker than compiling all that is installed.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test check lint

demo: .venv/installed
	$(BIN)/dela demo

test: .venv/installed .venv/newest-keras
	$(PYTEST)

check: lint
	$(PYTEST) -m "not slow"

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

.venv/installed: setup.cfg constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --no-compile --constraint constraints.txt --editable ".[dev]"
	$(BIN)/python -c "import dela_tf.cli.main, dela_tf.experiments.tuning.search, dela_tf.serving" 2>/dev/null
	touch $@

# What an install without KerasHub gets. One test opens RUNs with it.
.venv/newest-keras: .venv/installed
	$(BIN)/pip install --quiet --no-compile --no-deps --upgrade --target $@ "keras>=3.16,<3.17"
	touch $@
