PYTHON ?= python3
CONFIG ?= paper.yaml
BIN := .venv/bin
INSTALL := $(BIN)/python tools/install.py
STUDY = $(if $(OUTPUT),--output "$(OUTPUT)") $(ARGS)
FITTING = --config "$(CONFIG)" $(if $(DATA),--data "$(DATA)") $(STUDY)
# Unless CONFIG or OUTPUT is given, `status` and `tables` take the study that was started last.
LATEST = $(if $(OUTPUT)$(filter-out file,$(origin CONFIG)),,$(shell ls -t outputs/*/manifest.json 2>/dev/null | head -n 1))
FITTED = $(if $(LATEST),--output "$(LATEST:/manifest.json=)",--config "$(CONFIG)") $(STUDY)

.DEFAULT_GOAL := help
.PHONY: help setup dev demo run cluster status tables daily surface portfolio test test-slow test-gpu lint bench lock

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / {printf "  make %-10s %s\n", $$1, $$2}' Makefile
	@echo "Variables: CONFIG=$(CONFIG) DATA=DIR OUTPUT=DIR ARGS='more options'"

setup: .venv/.installed ## Install skinns in .venv; TORCH=cuda or TORCH=cu126 is for a GPU

dev: .venv/.dev ## Add the development tools to .venv

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || { \
	  echo "$(PYTHON) is not Python 3.11 or later. Name one, as in: make setup PYTHON=python3.12"; \
	  exit 1; }
	$(PYTHON) -m venv .venv

# Naming a build of torch installs it even if .venv is up to date.
.PHONY: $(if $(TORCH),.venv/.installed)
.venv/.installed: requirements.lock pyproject.toml | $(BIN)/pip
	@$(INSTALL) $(if $(TORCH),--torch "$(TORCH)") $(if $(TORCH_MIRROR),--indexes "$(TORCH_MIRROR)")
	@touch $@

.venv/.dev .venv/.bench: .venv/.%: .venv/.installed
	@$(INSTALL) --extra $*
	@touch $@

demo: setup ## Run a small study on simulated data
	$(BIN)/skinns run --config demo.yaml $(STUDY)

run: setup ## Run CONFIG on this machine
	$(BIN)/skinns run $(FITTING)

cluster: setup ## Submit CONFIG to Slurm
	$(BIN)/skinns run --slurm $(FITTING)

status: setup ## Show how far CONFIG, or the latest study, has come
	$(BIN)/skinns status $(FITTED)

tables: setup ## Make the tables, figures and page of CONFIG, or of the latest study
	$(BIN)/skinns evaluate $(FITTED)
	$(BIN)/skinns report $(FITTED)

daily: CONFIG = daily.yaml
daily: setup ## Run the daily study: each day fitted alone, and scored on hidden quotes
	$(BIN)/skinns run $(FITTING)

surface: setup ## Fit every day's surface of every underlying in DATA
	$(BIN)/skinns surface $(if $(DATA),--data "$(DATA)") $(STUDY)

portfolio: CONFIG = portfolio.yaml
portfolio: setup ## Run the portfolio study
	$(BIN)/skinns portfolio $(FITTING)

test: dev ## Run the tests
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 -m "not slow"

test-slow: dev ## Run the tests of installing, Slurm, LaTeX, faults and the manual
	$(BIN)/pytest --numprocesses 2 -m slow

test-gpu: setup ## Run every shipped config on the CPU and on a GPU, and compare
	$(BIN)/python -m benchmarks.gpu

lint: dev ## Run ruff, mypy and import-linter
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: dev .venv/.bench ## Print each speed ratio beside its rival; installs JAX
	$(BIN)/python -m benchmarks $(ARGS)

lock: ## Pin the newest versions that pyproject.toml allows; torch's line is changed by hand
	rm -rf .venv
	$(MAKE) setup TORCH=cpu
	grep '^torch==' requirements.lock > .venv/torch.txt
	$(BIN)/pip install --quiet --constraint .venv/torch.txt --upgrade --upgrade-strategy eager --editable '.[dev]'
	$(BIN)/pip freeze --exclude-editable | sed 's/+cpu$$//' > requirements.lock
