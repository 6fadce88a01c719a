PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
STUDIES := label_ranking pro_loss pro_loss_rivals slashdot family lift_tables r_sensitivity lift_study rcv1_leak corel16k
BENCHMARKS := speed speed_scaling speed_large speed_hard solver_choice speed_reading lift_speed calibration thresholds derivatives default_fit many_labels algorithm_selection encoders fine_tuning text_results

# The tests start many processes, each of which would compile every module again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint docs figures quick experiments benchmarks

demo: $(VENV)/.plain
	$(BIN)/prompt-opt demo

# Two processes fill the cores, so each gets one thread of BLAS.
test: $(VENV)/.dev
	OMP_NUM_THREADS=1 $(BIN)/pytest -q -n 2 -rs -m "not slow and not encoders"

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

docs: $(VENV)/.docs
	$(BIN)/mkdocs build --strict

figures: $(VENV)/.plain
	for name in $(STUDIES) $(BENCHMARKS); do $(BIN)/python experiments/$$name.py --draw-only || exit; done

quick: $(VENV)/.peers $(VENV)/.lightgbm
	$(BIN)/python experiments/quick.py

experiments: $(VENV)/.plain $(VENV)/.lightgbm
	for name in $(STUDIES); do $(BIN)/python experiments/$$name.py || exit; done

benchmarks: $(VENV)/.peers $(VENV)/.encoders
	for name in $(BENCHMARKS); do $(BIN)/python experiments/$$name.py || exit; done

$(VENV)/.plain: pyproject.toml
	test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable .
	touch $@

# Installs the package with the extra that the stamp names.
$(VENV)/.dev $(VENV)/.docs $(VENV)/.encoders $(VENV)/.lightgbm $(VENV)/.peers: $(VENV)/.%: pyproject.toml
	test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable ".[$*]"
	touch $@
