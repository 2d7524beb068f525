.PHONY: demo-files experiment-guard experiment-guard-peers bench-guard

WHAT ?= trials cartpole
GUARDS := PYTHONPATH=$(PYTHONPATH):experiments $(PYTHON) -m guards

experiment-guard: build $(VENV)/.heavy ## Make and try a guard for each agent of docs/guard.md; WHAT may be offline or repair
	for what in $(WHAT); do $(GUARDS) $$what; done

# d3rlpy pins an older Gymnasium, which it does not use to learn from a log.
experiment-guard-peers: build $(VENV)/.heavy ## Train d3rlpy's TD3+BC and IQL on the same logs, and try them
	$(PYTHON) -m pip install --quiet --no-deps d3rlpy==2.8.1
	$(PYTHON) -m pip install --quiet click==8.5.1 colorama==0.4.6 dataclasses-json==0.6.7 gym==0.26.2 structlog==26.1.0 tqdm==4.70.2
	$(GUARDS) peers

demo-files: build $(VENV)/.heavy ## Record the logs of `brink demo` again, and make and try its guard
	PYTHONPATH=$(PYTHONPATH):experiments $(PYTHON) experiments/demo_files.py

bench-guard: build $(VENV)/.heavy ## Time making the walker's guard, and a guarded action in Python
	$(GUARDS) speed --agents bipedal_bad
