.PHONY: experiment-repair experiment-repair-actors

experiment-repair: build $(VENV)/.light ## Repair agents in CartPole and ICU-Sepsis, and fit rules to the lander
	$(PYTHON) experiments/repair.py cartpole
	$(PYTHON) experiments/repair.py lost
	$(PYTHON) experiments/repair.py sepsis
	$(PYTHON) experiments/repair.py rules
	$(PYTHON) experiments/repair.py control

experiment-repair-actors: build $(VENV)/.light ## Repair the lander's and the walker's bad actors, and try them
	$(PYTHON) experiments/repair.py actors
