PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test lint install

demo: install
	$(BIN)/lqac demo

test: install
	$(BIN)/pytest --numprocesses=auto --maxprocesses=4 --dist=loadfile

lint: $(VENV)/lint-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	# mypy finds the packages by their installed names, which differ from their folders'.
	mkdir -p build/mypy
	ln -sfn ../../lqac_jax build/mypy/lqac_jax
	ln -sfn ../../data_pipeline build/mypy/lqac_data
	ln -sfn ../../experiments build/mypy/lqac_jobs
	cd build/mypy && $(abspath $(BIN))/mypy --config-file=../../pyproject.toml

install: $(VENV)/installed

$(VENV)/installed: setup.cfg
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable '.[test]'
	touch $@

$(VENV)/lint-installed: $(VENV)/installed
	$(BIN)/pip install --quiet --editable '.[lint]'
	touch $@
