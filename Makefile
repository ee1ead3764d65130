PYTHON ?= python3
BIN := .venv/bin
FOLDERS := model extractors pipeline flows cli

.PHONY: demo test test-slow lint bench docs pins

demo: .venv/installed
	$(BIN)/livlr demo

test: .venv/installed
	$(BIN)/pytest -q -m "not slow"

test-slow: .venv/installed
	$(BIN)/pytest -q -m slow --durations=10

# mypy and import-linter cannot follow the package's mapping of folders, so they get a copy that is laid out as installed.
lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	rm -rf build/typecheck && mkdir -p build/typecheck/livlr && cp -Rp $(FOLDERS) build/typecheck/livlr/
	cd build/typecheck && ../../$(BIN)/mypy --config-file ../../pyproject.toml --cache-dir ../../.mypy_cache -p livlr
	cd build/typecheck && ../../$(BIN)/lint-imports --no-cache ../../.importlinter

bench: .venv/installed
	$(BIN)/python benchmarks/speed.py $(ROWS)

docs: .venv/installed
	$(BIN)/python scripts/settings_page.py > docs/settings.md

# After upgrading a package in .venv.
pins: .venv/installed
	$(BIN)/pip freeze --exclude-editable | grep -viE '^(nvidia-|cuda-|triton)' > pins.txt

.venv/installed: pyproject.toml pins.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -c pins.txt -e ".[dev,ray]"
	touch $@
