.PHONY: bench cross-compile

LOG ?= $(DATA)/bipedal_train.npz
EPISODES ?= $(DATA)/bipedal_bad.npz
EPSILON ?= 0.2

bench: build tools $(VENV)/.heavy ## Measure the pipeline beside its Python peers, on LOG and EPISODES; PARTS picks rows
	go build -o bin/traffic ./experiments/bench/traffic
	PYTHONPATH=experiments $(PYTHON) -m bench $(LOG) $(EPISODES) --epsilon $(EPSILON) --parts $(PARTS)

cross-compile: ## Build the binary for macOS and arm64, into bin/
	for target in darwin/arm64 darwin/amd64 linux/arm64; do \
	  GOOS=$${target%/*} GOARCH=$${target#*/} go build -o bin/brink-$${target/\//-} ./cmd/brink; \
	done
