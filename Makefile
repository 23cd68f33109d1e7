# Thin targets over the `driftbench` command. Each one sets up .venv if it has to.
PYTHON ?= python3
BIN := .venv/bin
RUN := $(BIN)/driftbench
SOURCE ?= release

# A flag only where its variable is set. The value reaches the command as one word, whatever it holds.
option = $(if $($(2)),$(1) '$(subst ','\'',$(value $(2)))')

.PHONY: demo test dataset eval push

demo: .venv/.ready
	$(RUN) demo

test: .venv/.ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/pytest -n 2 --dist loadgroup $(ARGS)

dataset: .venv/.ready
	$(RUN) build $(SOURCE) $(ARGS)

eval: .venv/.ready
	$(RUN) eval $(call option,--tasks,TASK) $(call option,--model,MODEL) $(call option,--detector,DETECTOR) \
	  $(call option,--dataset,DATASET) $(call option,--limit,LIMIT) $(call option,--base-url,BASE_URL) \
	  $(call option,--judge,JUDGE) $(ARGS)

push: .venv/.ready
	$(RUN) push $(call option,,REPO) $(call option,--dataset,DATASET) $(ARGS)

.venv/.ready: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@
