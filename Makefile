PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
COMPILED := $(wildcard csdtools/_core/*.pyx csdtools/_core/*.pxd csdtools/_core/*.h)

.PHONY: install example test lint man clean

install: $(VENV)/built

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/built: pyproject.toml setup.py $(COMPILED) | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	$(BIN)/python -m compileall -q csdtools
	touch $@

$(VENV)/tools: pyproject.toml | $(VENV)/built
	$(BIN)/python -c "import tomllib; print(*tomllib.load(open('pyproject.toml', 'rb'))['dependency-groups']['dev'], sep='\n')" > $@.txt
	$(BIN)/python -m pip install --quiet --requirement $@.txt
	touch $@

example: install
	$(BIN)/csd-impute data/target.vcf.gz --reference data/reference.vcf.gz --map data/chr1.map -o example.imputed.vcf.gz

test: install $(VENV)/tools
	$(BIN)/python -m pytest -q

lint: install $(VENV)/tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

man: install
	$(BIN)/python man/make_pages.py

clean:
	rm -rf $(VENV) build csdtools.egg-info csdtools/_core/*.so example.imputed.vcf.gz
