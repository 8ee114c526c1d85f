PYTHON ?= python3
BIN := .venv/bin

# Google's and AWS's clients would otherwise probe a metadata address for credentials.
export NO_GCE_CHECK := true
export AWS_EC2_METADATA_DISABLED := true

# `make demo FORGE=gitea` runs the demo on a real Gitea, which .ci/gitea installs.
FORGE ?=

.PHONY: install demo test lint simulate load bench pins

install: .venv/installed

demo: .venv/installed
ifeq ($(FORGE),gitea)
	command -v "$${FORGEWAKE_GITEA:-gitea}" >/dev/null || .ci/gitea
endif
	$(BIN)/forgewake demo $(if $(FORGE),--forge $(FORGE))

test: .venv/installed-dev
	$(BIN)/pytest --numprocesses auto --dist loadgroup

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

simulate: .venv/installed-dev
	$(BIN)/python -m tests.simulation

load: .venv/installed-dev
	$(BIN)/python -m tests.load

bench: .venv/installed-dev
	$(BIN)/python -m tests.bench

pins: .venv/installed-dev
	$(BIN)/python -m infra.pins

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml requirements.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check -c requirements.txt -e .
	touch $@

.venv/installed-dev: pyproject.toml requirements.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check -c requirements.txt -e '.[dev]'
	touch $@ .venv/installed
