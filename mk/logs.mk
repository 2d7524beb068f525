.PHONY: bench-read fuzz-logs

FUZZTIME ?= 30s

bench-read: build $(VENV)/.light ## Measure the time and memory of reading the walker log in each format
	$(PYTHON) experiments/read_cost.py $(DATA)/bipedal_train.npz

fuzz-logs: ## Fuzz each reader of log files for FUZZTIME
	for name in CSV JSON Parquet Archive Arrays Folder; do \
		go test ./pkg/logfile -run '^$$' -fuzz "^Fuzz$$name$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 2s; \
	done
