FOUND := $(shell envs/find-python $(PYTHON))
ifeq ($(FOUND),)
$(error itedist needs Python $(shell cat .python-version) or newer: install it, or name it with PYTHON=path)
endif
MADE_BY := .venv/made-by-$(firstword $(shell echo "$(FOUND)" | cksum))
BIN := .venv/bin
STUDY ?= default

.PHONY: run test docs lint schema

run: .venv/installed
	$(BIN)/itedist run $(STUDY)

test: .venv/installed
	$(BIN)/pytest -q -n auto

docs: .venv/installed
	$(BIN)/sphinx-build --quiet --fail-on-warning --fresh-env docs docs/_build

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

schema: .venv/installed
	$(BIN)/python -c "import json; from itedist.study.schema import Study; print(json.dumps(Study.model_json_schema(), indent=1))" > config/study.schema.json

$(MADE_BY):
	"$(FOUND)" -m venv --clear .venv
	touch $@

.venv/installed: $(MADE_BY) envs/requirements.txt pyproject.toml
	$(BIN)/pip install --quiet --requirement envs/requirements.txt
	$(BIN)/pip install --quiet --no-deps --editable .
	touch $@
