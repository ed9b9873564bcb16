PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-frameworks lint docs pictures browser benchmarks

demo: .venv/core
	$(BIN)/unmask demo

test: .venv/dev browser
	$(BIN)/pytest --numprocesses 2 --dist loadfile

test-frameworks:
	$(PYTHON) -m venv .venv-frameworks
	.venv-frameworks/bin/pip install --quiet --requirement requirements-frameworks.txt --editable .
	.venv-frameworks/bin/pytest tests/models/test_own_call_images.py -k timm
	for backend in jax tensorflow torch; do \
		KERAS_BACKEND=$$backend .venv-frameworks/bin/pytest tests/models/test_own_call_frameworks.py || exit; \
	done

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/dev
	$(BIN)/mkdocs build --strict

pictures: .venv/dev browser
	$(BIN)/python docs/pictures.py

benchmarks:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 12))' \
	|| { echo "The peers need Python 3.12 or later: make benchmarks PYTHON=python3.12" >&2; exit 1; }
	@test -d "$$UNMASK_DATA" \
	|| { echo "Set UNMASK_DATA to the folder of data sets that benchmarks/README.md lists." >&2; exit 1; }
	$(PYTHON) -m venv .venv-peers
	.venv-peers/bin/pip install --quiet --requirement benchmarks/requirements.txt --editable ".[all]"
	.venv-peers/bin/python benchmarks/run_all.py

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/core: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --constraint requirements-dev.txt --editable .
	@touch $@

.venv/dev: pyproject.toml requirements-dev.txt | $(BIN)/python
	$(BIN)/pip install --quiet --requirement requirements-dev.txt --editable .
	@touch $@

# The report's tests need Chromium: one that is already here, else Debian's, else Playwright's own.
browser: .venv/dev
	@test -n "$$UNMASK_BROWSER" || command -v chromium || command -v chromium-browser || command -v google-chrome \
	|| { test "$$(id -u)" = 0 && apt-get update -qq && apt-get install -y -qq chromium; } \
	|| $(BIN)/playwright install chromium \
	|| { echo "Install Chromium, or set UNMASK_BROWSER to its path." >&2; exit 1; }
