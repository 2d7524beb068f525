.PHONY: bench

LOG ?= $(DATA)/bipedal_train.npz
EPISODES ?= $(DATA)/bipedal_bad.npz
EPSILON ?= 0.2

bench: build tools $(VENV)/.heavy ## Measure the pipeline beside its Python peers, on LOG and EPISODES; PARTS picks rows
	go build -o bin/traffic ./experiments/bench/traffic
	PYTHONPATH=$(PYTHONPATH):experiments $(PYTHON) -m bench $(LOG) $(EPISODES) --epsilon $(EPSILON) --parts $(PARTS)
