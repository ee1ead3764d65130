PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
FOLDERS := model extractors pipeline flows cli
SOURCES := $(shell find $(FOLDERS) -type f -not -name '*.pyc')
CONDA := micromamba create --quiet --yes --channel conda-forge --prefix

# The public data is optional: tests and benchmarks that need it are skipped, with the reason, where it is missing.
ifneq ($(wildcard ../shared/data),)
export LIVLR_TEST_DATA ?= $(abspath ../shared/data)
endif

.PHONY: demo test test-slow lint bench docs pins

demo: .venv/installed
	$(BIN)/livlr demo

test: .venv/installed
	$(BIN)/pytest -q -m "not slow"

# The engines need micromamba. Without it these two targets do what they can.
ifneq ($(shell command -v micromamba),)
test-slow bench: .engines/allennlp/livlr-ready .engines/detectron2/installed
test-slow bench: export LIVLR_TEST_ALLENNLP = $(CURDIR)/.engines/allennlp/bin/python
test-slow bench: export LIVLR_TEST_DETECTRON2 = $(CURDIR)/.engines/detectron2/bin/python
endif

test-slow: export LIVLR_TEST_INSTALLED = $(CURDIR)/.engines/worker/bin/python
test-slow: .venv/installed .engines/worker/installed
	$(BIN)/pytest -q -m slow -k "not detectron2" --ignore tests/extractors/test_detectron2.py --durations=10
	$(or $(LIVLR_TEST_DETECTRON2),$(BIN)/python) -m pytest -q -k detectron2 \
		tests/extractors/test_detectron2.py tests/flows/test_default_preset.py

# mypy and import-linter cannot follow the package's mapping of folders, so they get a copy that is laid out as installed.
lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	rm -rf build/typecheck && mkdir -p build/typecheck/livlr && cp -Rp $(FOLDERS) build/typecheck/livlr/
	cd build/typecheck && ../../$(BIN)/mypy --config-file ../../pyproject.toml --cache-dir ../../.mypy_cache -p livlr
	cd build/typecheck && ../../$(BIN)/lint-imports --no-cache ../../.importlinter
	$(BIN)/hadolint docker/Dockerfile

bench: .venv/installed
	$(BIN)/python benchmarks/speed.py $(ROWS)

docs: .venv/installed
	$(BIN)/python scripts/settings_page.py > docs/settings.md

# After upgrading a package in .venv.
pins: .venv/installed
	$(BIN)/pip freeze --exclude-editable | grep -viE '^(nvidia-|cuda-|triton)' > pins.txt

.venv/installed: pyproject.toml pins.txt .python-version
	$(PYTHON) -m venv --clear .venv
	$(BIN)/pip install -q -c pins.txt -e ".[dev,ray]"
	touch $@

.engines/worker/installed: pins.txt $(SOURCES)
	rm -rf build/lib
	docker/install.sh worker $(@D)
	touch $@

.engines/detectron2/installed: pins.txt
	rm -rf $(@D)
	docker/install.sh detectron2 $(@D) cpu
	$(@D)/bin/pip install -q -c $(@D)/pins.txt -e . pytest hypothesis
	touch $@

.engines/allennlp/livlr-ready: extractors/roles/allennlp-pins.txt | .venv/installed
	$(CONDA) $(CURDIR)/.engines/python310 python=3.10
	$(BIN)/livlr models engine --python .engines/python310/bin/python --folder $(@D)
