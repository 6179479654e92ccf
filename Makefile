PYTHON ?= python$(shell cat .python-version)
VENV ?= .venv
BIN := $(VENV)/bin
DEVICE ?= cpu
EXTRAS ?= train,plot,dev
DATA := examples/sotu
DEMO := build/demo

export PATH := $(abspath $(BIN)):$(PATH)

.PHONY: demo test lint binary install
.DELETE_ON_ERROR:

demo: install
	$(BIN)/lmadapt fit $(DATA)/train.txt.gz --valid $(DATA)/valid.txt.gz --out $(DEMO)/model --epochs 2 --max-minutes 4
	$(BIN)/lmadapt-export $(DEMO)/model $(DEMO)/exported
	$(BIN)/lmadapt-rescore tune $(DATA)/dev/nbest --model $(DEMO)/exported \
	    --segments $(DATA)/dev/segments --ref $(DATA)/dev/text --out $(DEMO)/weights.json
	$(BIN)/lmadapt-rescore nbest $(DEMO)/exported $(DATA)/test/nbest --weights $(DEMO)/weights.json \
	    --segments $(DATA)/test/segments --ref $(DATA)/test/text --out $(DEMO)/rescored

test: install
	$(BIN)/pytest --numprocesses 2 --dist worksteal

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

binary: install
	$(BIN)/pyinstaller --log-level ERROR --noconfirm rescore/binary/lmadapt-rescore.spec -- $(DEVICE)
	cp LICENSE dist/lmadapt-rescore-$(DEVICE)
	tar -C dist -czf dist/lmadapt-rescore-$(DEVICE).tar.gz lmadapt-rescore-$(DEVICE)

install: $(VENV)/installed-$(EXTRAS)

$(VENV)/installed-$(EXTRAS): setup.py pyproject.toml .python-version
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[$(EXTRAS)]'
	touch $@
