# The version in .python-version is used if it is installed. Any later one can build and run csdtools, but the tests
# need cyvcf2, which has no build for 3.15 yet.
PINNED := python$(shell cat .python-version)
PYTHON ?= $(shell for name in $(PINNED) python3.15 python3; do $$name -c '' 2> /dev/null && echo $$name && break; done)
VENV := .venv
BIN := $(VENV)/bin
COMPILED := $(wildcard csdtools/_core/*/*.pyx csdtools/_core/*/*.pxd csdtools/_core/*/*.h)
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
	@test -e $(BIN)/$(PINNED) || { echo "The tests need $(PINNED): install it, and run make clean." >&2; exit 1; }
	$(BIN)/python -m pip install --quiet --group dev
	touch $@

example: install
	$(BIN)/csd-impute data/target.vcf.gz --reference data/reference.vcf.gz --map data/chr1.map -o example.imputed.vcf.gz

test: install $(VENV)/tools
	OPENBLAS_NUM_THREADS=1 $(BIN)/python -m pytest -q --numprocesses auto --dist worksteal

lint: install $(VENV)/tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --num-workers auto
	$(BIN)/lint-imports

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
	rm -rf $(VENV) build csdtools.egg-info example.imputed.vcf.gz
	find csdtools -name '*.so' -delete
