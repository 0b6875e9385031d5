PYTHON ?= python3.14
BIN := .venv/bin
INSTALL := $(BIN)/uv pip install --quiet --python $(BIN)/python

.PHONY: install demo test test-slow test-windows lint lint-js clean

install: .venv/installed

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet uv
	$(INSTALL) --editable .
	touch $@

.venv/installed-dev: .venv/installed
	$(INSTALL) --editable '.[dev]'
	touch $@

node_modules/.package-lock.json: package.json package-lock.json
	npm ci --no-audit --no-fund

demo: install
	$(BIN)/python -m sample_data.demo

test: .venv/installed-dev
	$(BIN)/pytest -n 2 -m "not slow"

test-slow: .venv/installed-dev
	$(BIN)/pytest -n 2 -m slow

test-windows: install
	PATH="$(CURDIR)/$(BIN):$$PATH" .ci/windows -n 2

lint: .venv/installed-dev lint-js
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

# Only this target needs Node.js.
lint-js: node_modules/.package-lock.json
	npm run --silent lint

clean:
	rm -rf .venv node_modules demo-project
