.PHONY: test-containers test-fleet test-faults test-faults-long bench-sizing bench-takeover bench-idle bench-isolation

SEED ?= 1
FLEET_TEST := go test -tags fleet -count 1 -timeout 60m ./internal/testkit/fleettest

test: test-fleet

test-fleet: build tools ## Test replicated services on real NATS and Redis
	$(FLEET_TEST) -skip '^TestFaults$$'

test-faults: build tools ## Strike a busy fleet once with every fault; SEED chooses how
	$(FLEET_TEST) -v -run '^TestFaults$$' -seed $(SEED)

test-faults-long: build tools ## Strike ten times with every fault, and hold takeovers to 10 s
	$(FLEET_TEST) -v -run '^TestFaults$$|TakeOver' -seed $(SEED) -rounds 10 -takeover 10s

test-containers: build tools $(VENV)/.light ## Build the image with podman, and run it alone and from docker-compose.yml; needs root
	scripts/install-tool $(TOOLS) podman docker-compose redis-cli wget
	$(PYTHON) -m pytest tests/containers

bench-sizing: build tools ## Measure the disk and memory that a fleet needs for the full-size logs
	go run ./experiments/sizing $(DATA)/lunar_train.npz $(DATA)/bipedal_train.npz

bench-takeover: build tools ## Time a takeover after graph and risk replicas die, and hold it to 10 s
	$(FLEET_TEST) -v -run TakeOver -takeover 10s

bench-idle: build tools ## Measure the CPU of 200 idle models, and hold it to 2% of a core
	$(FLEET_TEST) -run '^$$' -bench Idle -benchtime 1x

bench-isolation: build tools ## Time a small model beside one that is rebuilt, studied and flooded, and hold it to 3 times the quiet figure
	$(FLEET_TEST) -run '^$$' -bench Isolation -benchtime 1x
