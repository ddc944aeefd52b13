PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
COMPILED := $(wildcard csdtools/_core/*.pyx csdtools/_core/*.pxd csdtools/_core/*.h)
SOURCES := LICENSE README.md config csdtools data docs man pyproject.toml setup.py tests workflow
SANITIZED := build/sanitized

.PHONY: install example test lint sanitize man clean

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
	OPENBLAS_NUM_THREADS=1 $(BIN)/python -m pytest -q --numprocesses auto

lint: install $(VENV)/tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# Builds a copy with AddressSanitizer and UBSan. TESTS chooses what to run there.
sanitize: install $(VENV)/tools
	mkdir -p $(SANITIZED)
	tar -c --exclude '*.so' --exclude __pycache__ $(SOURCES) | tar -xC $(SANITIZED)
	cd $(SANITIZED) && CSDTOOLS_SANITIZE=1 $(CURDIR)/$(BIN)/python setup.py --quiet build_ext --inplace
	cd $(SANITIZED) && PYTHONPATH=$$PWD PYTHONMALLOC=malloc ASAN_OPTIONS=detect_leaks=0:malloc_context_size=0 \
		LD_PRELOAD="$$($(CC) -print-file-name=libasan.so) $$($(CC) -print-file-name=libstdc++.so)" \
		$(CURDIR)/$(BIN)/python -m pytest -q --numprocesses auto --capture sys $(TESTS)

man: install
	$(BIN)/python man/make_pages.py

clean:
	rm -rf $(VENV) build csdtools.egg-info csdtools/_core/*.so example.imputed.vcf.gz
