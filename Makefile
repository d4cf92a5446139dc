PYTHON ?= python3
TASK ?= abalone
BIN := .venv/bin
KEXP := $(BIN)/kexp
UV := $(BIN)/uv

.DEFAULT_GOAL := help
.PHONY: help install abalone hr iris sweep test bench bench-gpu bench-quality lock

help: ## List the targets; ARGS="..." passes flags on
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  make %-14s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

install: .venv/installed ## Create .venv, which holds the kexp command

abalone: install ## Regression: the age of an abalone
	@$(KEXP) run experiments/abalone.py $(ARGS)

hr: install ## Two classes: whether an employee leaves
	@$(KEXP) run experiments/hr.py $(ARGS)

# With --out DIR among the flags, the two runs go to DIR/iris and DIR/iris_hidden.
FLAGS = $(subst --out ,--out=,$(strip $(ARGS)))
OUT = $(patsubst --out=%,%,$(filter --out=%,$(FLAGS)))
folder = $(if $(OUT),$(OUT)/$1,runs/$1/latest)
flags = $(filter-out --out=%,$(FLAGS)) $(if $(OUT),--out $(OUT)/$1)

iris: install ## Three classes: a linear and a hidden-layer model, compared
	@$(KEXP) run experiments/iris.py --show-weights $(call flags,iris)
	@$(KEXP) run experiments/iris_hidden.py $(call flags,iris_hidden)
	@$(KEXP) compare $(call folder,iris) $(call folder,iris_hidden)

sweep: install ## Search widths and learning rates; TASK=abalone, hr or iris
	@$(KEXP) tune experiments/$(TASK:iris=iris_hidden).py --epochs 100 $(ARGS)

test: install ## ruff, mypy, import-linter and pytest
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest -n 2 --dist loadfile --no-loadscope-reorder $(ARGS)

bench: install .venv-speed/installed ## Speed and memory beside the peers; ARGS="runs sweeps" picks parts
	@$(BIN)/python -m benchmarks.speed --peers-python .venv-speed/bin/python $(ARGS)

bench-gpu: install ## A stacked sweep beside stock fit, on an NVIDIA GPU
	@$(UV) pip install -q --python .venv --compile-bytecode -c requirements.lock -e ".[cuda]"
	@$(BIN)/python -m benchmarks.gpu

bench-quality: install .venv-quality/installed ## The built-in model beside CatBoost and RealMLP; ARGS="--tables DIR"
	@$(BIN)/python benchmarks/quality.py --peers-python .venv-quality/bin/python $(ARGS)

lock: $(UV) ## Pin the dependencies anew
	$(UV) pip compile -q --universal --python-version 3.11 --no-header --no-annotate --group dev \
		--extra examples --extra jax --extra cluster pyproject.toml -o requirements.lock

$(UV):
	@echo "Setting up .venv, which takes a minute the first time." >&2
	@$(PYTHON) -m venv .venv
	@$(BIN)/python -m pip install -q --disable-pip-version-check uv

# Without bytecode, every start would take twice as long.
.venv/installed: pyproject.toml requirements.lock | $(UV)
	@$(UV) pip install -q --python .venv --compile-bytecode -r requirements.lock -e .
	@touch $@

# Peers live apart: JAX beside TensorFlow slows its import.
.venv-%/installed: pyproject.toml | $(UV)
	@$(UV) venv -q --allow-existing --python $(BIN)/python .venv-$*
	@$(UV) pip install -q --python .venv-$* --compile-bytecode --group $*-peers
	@touch $@
