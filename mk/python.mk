.PHONY: bench-recorder

bench-recorder: build $(VENV)/.light ## Measure what recording adds to a BipedalWalker step
	$(PYTHON) experiments/recorder_cost.py
