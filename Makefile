PYTHON ?= python3
VENV = .venv
PYTEST = OMP_NUM_THREADS=1 $(VENV)/bin/python -m pytest -n auto --dist worksteal

.PHONY: demo test lint test-external benchmarks

demo: .venv-demo/installed
	.venv-demo/bin/symphys demo

# VENV=.venv-oldest tests the oldest versions that setup.cfg allows.
test: $(VENV)/installed
	$(PYTEST)

lint: .venv/installed
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy symphys
	.venv/bin/lint-imports

# Needs gcc, gfortran, Octave, pdflatex and Chromium.
test-external: .venv/peers
	KERAS_BACKEND=jax $(PYTEST) -m external

benchmarks: .venv/peers
	KERAS_BACKEND=jax .venv/bin/python benchmarks/run.py

.venv-demo/installed: setup.cfg
	$(PYTHON) -m venv .venv-demo
	.venv-demo/bin/pip install --quiet --editable ".[examples]"
	touch $@

.venv/installed: setup.cfg
	$(PYTHON) -m venv .venv
	.venv/bin/pip install --quiet --editable ".[test]"
	touch $@

.venv-oldest/installed: setup.cfg
	$(PYTHON) -m venv --clear .venv-oldest
	.venv-oldest/bin/pip install --quiet uv
	.venv-oldest/bin/uv pip install --quiet --python .venv-oldest --resolution lowest-direct \
		--editable ".[all,test]"
	touch $@

.venv/peers: .venv/installed
	.venv/bin/pip install --quiet --editable ".[all,peers]"
	touch $@
