.PHONY: experiment-pendulum bench-train

experiment-pendulum: build $(VENV)/.light ## Train twenty experts and PAPI on Pendulum, over five seeds
	$(PYTHON) experiments/pendulum.py

bench-train: ## Time one iteration of PAPI and of the experts, without an environment
	go test -run '^$$' -bench . ./internal/search/train
