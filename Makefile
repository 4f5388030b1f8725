PYTHON ?= python3
BIN := .venv/bin
PIP ?= $(BIN)/python -m pip
# Many tests wait on real time, so more workers than cores keep the cores busy.
WORKERS ?= 5
COMPOSE ?= docker compose
STACK := $(COMPOSE) --project-name faultstream --file deploy/compose/compose.yaml

# Tests start hundreds of interpreters, which would otherwise compile the same modules and compete for threads.
unexport PYTHONDONTWRITEBYTECODE
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest
BY_FILE := --dist loadfile --no-loadscope-reorder

.PHONY: install demo lint quick test pytest soak docs kafka grafana up down

install: .venv/.base

demo: .venv/.base
	$(BIN)/faultstream demo

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

quick: .venv/.dev
	$(PYTEST) --numprocesses 3 $(BY_FILE) -m 'not slow and not soak'

test: lint pytest

pytest: .venv/.dev
	$(PYTEST) --numprocesses $(WORKERS) $(BY_FILE) --durations 15

soak: .venv/.dev
	$(BIN)/pytest -m soak --timeout 0

docs: .venv/.dev
	$(BIN)/python docs/generate_commands.py

kafka:
	deploy/kafka/kafka.sh

up:
	$(STACK) up --build --detach
	@echo 'Grafana is at http://localhost:3000. The first fault comes in about a minute.'

down:
	$(STACK) down

grafana: .venv/.dev
	$(BIN)/python -m deploy.grafana.generator

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.base: pyproject.toml | $(BIN)/python
	$(PIP) install --quiet --editable .
	@touch $@

.venv/.dev: pyproject.toml | $(BIN)/python
	$(PIP) install --quiet --editable '.[deep,postgres,dev]'
	@touch $@ .venv/.base
