.PHONY: bench-recorder bench-file test-pool wheels bench-batch

bench-recorder: build $(VENV)/.light ## Measure what recording adds to a BipedalWalker step
	$(PYTHON) experiments/recorder_cost.py

bench-file: build $(VENV)/.heavy ## Time a forecast's file and Monitor in Python, beside LightGBM
	$(PYTHON) experiments/forecast_cost.py

# How many loops keep the processor busy beside the pools.
BUSY ?= $(shell nproc)

test-pool: $(VENV)/.light ## Terminate 200 pools of recording workers in a row, while every core is busy
	trap 'jobs -p | xargs -r kill' EXIT; for _ in $$(seq $(BUSY)); do yes >/dev/null & done; \
	BRINK_POOL_ROUNDS=200 $(PYTHON) -m pytest sdk/python/tests/test_exits.py -k a_pool_that_terminates

PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64

wheels: $(VENV)/.light ## Build a wheel with the binary for each of PLATFORMS, into sdk/python/dist
	for platform in $(PLATFORMS); do \
		GOOS=$${platform%/*} GOARCH=$${platform#*/} $(PYTHON) -m build --wheel sdk/python; \
	done

bench-batch: build $(VENV)/.light ## Measure BatchRecorder and the server with 4,096 environments
	$(PYTHON) experiments/batch_cost.py
