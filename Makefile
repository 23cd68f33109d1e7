# Thin targets over the `driftbench` command. Each one sets up .venv if it has to.
# Ray, which the tests need, has no build for a later Python yet.
PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
CLI := $(BIN)/driftbench
SOURCE ?= release
STUDY ?= study.toml

# A flag only where its variable is set. The value reaches the command as one word, whatever it holds.
option = $(if $(value $(2)),$(1) '$(subst ','\'',$(value $(2)))')

.PHONY: demo test dataset eval study report submission leaderboard push bench

demo: .venv/.ready
	$(CLI) demo $(ARGS)

test: .venv/.ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	$(BIN)/pytest -n 2 --dist loadgroup $(ARGS)

dataset: .venv/.ready
	$(CLI) build $(SOURCE) $(ARGS)

eval: .venv/.ready
	$(CLI) eval $(call option,--tasks,TASK) $(call option,--model,MODEL) $(call option,--detector,DETECTOR) \
	  $(call option,--dataset,DATASET) $(call option,--limit,LIMIT) $(call option,--base-url,BASE_URL) \
	  $(call option,--judge,JUDGE) $(call option,--attacks,ATTACKS) $(call option,--defence,DEFENCE) \
	  $(call option,--max-cost,MAX_COST) $(ARGS)

study: .venv/.ready
	$(CLI) study $(call option,,STUDY) $(call option,--max-cost,MAX_COST) $(call option,--dataset,DATASET) \
	  $(call option,--limit,LIMIT) $(ARGS)

report: .venv/.ready
	$(CLI) report $(call option,,RUN) $(call option,--dataset,DATASET) $(ARGS)

submission: .venv/.ready
	$(CLI) submit $(call option,,RUN) $(call option,--name,SYSTEM) $(call option,--out,OUT) $(ARGS)

leaderboard: .venv/.ready
	$(CLI) leaderboard $(call option,,SUBMISSIONS) $(call option,--dataset,DATASET) $(call option,--out,OUT) $(ARGS)

push: .venv/.ready
	$(CLI) push $(call option,,REPO) $(call option,--dataset,DATASET) $(ARGS)

bench: .venv/.ready .venv-peers/.ready
	$(BIN)/python benchmarks/speed.py $(ARGS)

.venv-peers/.ready: benchmarks/peers.txt
	$(PYTHON) -m venv --clear .venv-peers
	.venv-peers/bin/pip install --quiet --requirement benchmarks/peers.txt --editable .
	touch $@

.venv/.ready: pyproject.toml constraints.txt .python-version
	$(PYTHON) -m venv --clear .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@
