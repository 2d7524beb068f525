.PHONY: experiment-repair

experiment-repair: build $(VENV)/.light ## Repair agents in CartPole and ICU-Sepsis, and fit rules to the lander
	$(PYTHON) experiments/repair.py cartpole --seeds 2
	$(PYTHON) experiments/repair.py lost --first-seed 1
	$(PYTHON) experiments/repair.py sepsis --seeds 3
	$(PYTHON) experiments/repair.py rules --seeds 3
	$(PYTHON) experiments/repair.py control
