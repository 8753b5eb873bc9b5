PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/uv pip install --quiet --python $(BIN)/python

CORE := .venv/.core-installed
DEV := .venv/.dev-installed
PEERS := .venv-peers/.installed
CLIENTS := tests/client/node_modules/.installed
CHAT := .venv/.chat-installed
PAGE := examples/chat/page

.PHONY: chat check test compat lint bench bench-docs fuzz demo golden schemas setup programs

# Many tests start a Python of their own, which would compile the SDKs again without bytecode.
test: export PYTHONDONTWRITEBYTECODE =
test:
	@$(MAKE) --no-print-directory --jobs 4 lint setup
	$(BIN)/pytest -n 3 --dist loadfile

check: export PYTHONDONTWRITEBYTECODE =
check: lint
	$(BIN)/pytest -q -n 2 --dist loadfile -m "not programs" --ignore tests/stress --ignore tests/test_docs.py

lint: $(DEV)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

bench: $(PEERS) programs
	.venv-peers/bin/python -m benchmarks --peers $(BENCH)

bench-docs: BENCH = --write
bench-docs: bench

compat: setup
	.ci/compat

demo: $(CORE)
	@$(BIN)/python examples/demo.py

chat: $(CHAT) $(PAGE)/dist/index.html
	@$(BIN)/python -m examples.chat

golden: setup
	$(BIN)/python -m golden

schemas: $(CORE)
	$(BIN)/python schemas/generate.py
	$(BIN)/python schemas/typescript.py

FUZZ_SECONDS ?= 180
fuzz: $(CORE)
	$(INSTALL) --group fuzz
	for target in sse ndjson request signed_request; do \
	  nice -n 19 $(BIN)/python -m benchmarks.fuzz $$target $(FUZZ_SECONDS) || exit; \
	done

setup: $(DEV) $(CLIENTS) $(PAGE)/dist/index.html programs

programs:
	@.ci/install-programs

$(BIN)/python:
	$(PYTHON) -m venv .venv

$(BIN)/uv: | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check uv

$(CORE): pyproject.toml | $(BIN)/uv
	$(INSTALL) -e .
	@touch $@

$(DEV): pyproject.toml | $(BIN)/uv
	$(INSTALL) -e . --group dev
	@touch $@ $(CORE)

$(PEERS): pyproject.toml benchmarks/requirements.txt | $(BIN)/uv
	$(BIN)/uv venv --quiet --allow-existing --python $(BIN)/python .venv-peers
	$(BIN)/uv pip install --quiet --python .venv-peers/bin/python -e '.[redis,sql]' -r benchmarks/requirements.txt
	@touch $@

$(CLIENTS): tests/client/package.json
	cd tests/client && npm install --no-package-lock --no-audit --no-fund --loglevel=error
	@touch $@

$(CHAT): pyproject.toml Makefile | $(BIN)/uv
	$(INSTALL) -e '.[openai,sql]' uvicorn
	@touch $@ $(CORE)

$(PAGE)/node_modules/.installed: $(PAGE)/package.json
	cd $(PAGE) && npm install --no-package-lock --no-audit --no-fund --loglevel=error
	@touch $@

$(PAGE)/dist/index.html: $(PAGE)/node_modules/.installed $(PAGE)/index.html $(PAGE)/tsconfig.json \
		$(wildcard $(PAGE)/src/*) schemas/agentstream.d.ts
	cd $(PAGE) && npm run --silent build
