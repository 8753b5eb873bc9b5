PYTHON ?= python3
BIN := .venv/bin
PINS := .ci/constraints.txt
INSTALL := $(BIN)/uv pip install --quiet --python $(BIN)/python --constraints $(PINS) --build-constraints $(PINS)

UV := .venv/.uv-installed
CORE := .venv/.core-installed
DEV := .venv/.dev-installed
PEERS := .venv-peers/.installed
# Vercel's `ai` needs 3.12 or later.
PEERS_PYTHON := 3.12
CHAT := .venv/.chat-installed
PAGE := examples/chat/page
# Each has a package.json. `make lock` pins them all, and `make setup` installs them all.
NPM_FOLDERS := tests/client client $(PAGE)

.PHONY: chat check collected test compat lock lint lint-client bench bench-docs bench-claims fuzz demo golden reference schemas setup programs

# Many tests start a Python of their own, which would compile the SDKs again without bytecode.
test: export PYTHONDONTWRITEBYTECODE =
test:
	@$(MAKE) --no-print-directory --jobs 5 collected lint lint-client setup
	$(BIN)/pytest -n 3 --dist loadfile

# While npm is at work, one process compiles what the three test workers would each compile.
collected: $(DEV)
	@$(BIN)/pytest --collect-only -qq tests/sources >/dev/null || true

check: export PYTHONDONTWRITEBYTECODE =
check: lint
	$(BIN)/pytest -q -n 2 --dist loadfile -m "not programs" --ignore tests/stress --ignore tests/test_docs.py

lint: $(DEV)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

lint-client: client/node_modules/.installed tests/client/node_modules/.installed
	cd client && npm run --silent lint

bench: $(PEERS) programs
	.venv-peers/bin/python -m benchmarks --peers $(BENCH)

bench-docs: $(PEERS) programs
	.venv-peers/bin/python -m benchmarks --peers --write $(BENCH)

bench-claims: $(PEERS)
	.venv-peers/bin/python -m benchmarks.claims

compat: setup
	.ci/compat

lock: | $(UV)
	.ci/lock $(NPM_FOLDERS)

demo: $(CORE)
	@$(BIN)/python examples/demo.py

chat: $(CHAT) $(PAGE)/dist/index.html
	@$(BIN)/python -m examples.chat

golden: setup
	$(BIN)/python -m golden

schemas: $(CORE)
	$(BIN)/python schemas/generate.py
	$(BIN)/python schemas/typescript.py

reference:
	$(PYTHON) docs/generate_reference.py

FUZZ_SECONDS ?= 180
FUZZ_SEEDS ?= 10000
fuzz: $(DEV) programs
	$(INSTALL) --group fuzz
	for target in sse ndjson request; do \
	  nice -n 19 $(BIN)/python -m benchmarks.fuzz $$target $(FUZZ_SECONDS) || exit; \
	done
	nice -n 19 $(BIN)/python -m tests.simulation $(FUZZ_SEEDS)
	DISCONNECTS=10000 $(BIN)/pytest -q tests/stress/test_disconnects.py
	$(BIN)/python -m tests.stress.soak 300

setup: $(DEV) $(NPM_FOLDERS:=/node_modules/.installed) $(PAGE)/dist/index.html programs

programs:
	@.ci/install-programs

$(BIN)/python:
	$(PYTHON) -m venv .venv

$(UV): $(PINS) | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint $(PINS) uv
	@touch $@

$(CORE): pyproject.toml $(UV)
	$(INSTALL) -e .
	@touch $@

$(DEV): pyproject.toml $(UV)
	$(INSTALL) -e . --group dev
	@touch $@ $(CORE)

$(PEERS): pyproject.toml benchmarks/requirements.txt | $(UV)
	python=$$(.ci/find-python $(PEERS_PYTHON)) && $(BIN)/uv venv --quiet --clear --python "$$python" .venv-peers
	$(BIN)/uv pip install --quiet --python .venv-peers/bin/python \
	  -e '.[postgres,redis,sql]' -r benchmarks/requirements.txt
	@touch $@

$(CHAT): pyproject.toml Makefile $(UV)
	$(INSTALL) -e '.[openai,sql]' uvicorn
	@touch $@ $(CORE)

%/node_modules/.installed: %/package.json %/package-lock.json
	cd $* && npm ci --no-audit --no-fund --no-update-notifier --loglevel=error
	@touch $@

client/dist/index.js: client/node_modules/.installed client/tsconfig.json $(wildcard client/src/*)
	cd client && npm run --silent prepare
	@touch $@

# The page installs a copy of the client, as any app would.
$(PAGE)/node_modules/.installed: client/dist/index.js

$(PAGE)/dist/index.html: $(PAGE)/node_modules/.installed $(PAGE)/index.html $(PAGE)/tsconfig.json \
		$(wildcard $(PAGE)/src/*)
	cd $(PAGE) && npm run --silent build
