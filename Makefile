PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
DATA := examples/sotu
DEMO := build/demo

export PATH := $(abspath $(BIN)):$(PATH)

.PHONY: demo test lint install
.DELETE_ON_ERROR:

demo: install
	$(BIN)/lmadapt fit $(DATA)/train.txt.gz --valid $(DATA)/valid.txt.gz --out $(DEMO)/model --epochs 3 --max-minutes 4
	$(BIN)/lmadapt-export $(DEMO)/model $(DEMO)/exported
	$(BIN)/lmadapt-rescore tune $(DATA)/dev/nbest --model $(DEMO)/exported \
	    --segments $(DATA)/dev/segments --ref $(DATA)/dev/text --out $(DEMO)/weights.json
	$(BIN)/lmadapt-rescore nbest $(DEMO)/exported $(DATA)/test/nbest --weights $(DEMO)/weights.json \
	    --segments $(DATA)/test/segments --ref $(DATA)/test/text --out $(DEMO)/rescored

test: install
	$(BIN)/pytest

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

install: $(VENV)/installed

$(VENV)/installed: setup.py pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[train,plot,dev]'
	touch $@
