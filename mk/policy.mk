.PHONY: bench-policy bench-rosenbrock

bench-policy: build $(VENV)/.heavy ## MORE and REPS beside cma, the projection beside cvxpylayers, MOTO beside MORE
	$(PYTHON) experiments/black_box.py
	go build -o bin/projection ./experiments/projection
	$(PYTHON) experiments/projection_layers.py bin/projection
	go test -count 1 -v -run '^TestLinearQuadratic$$' ./pkg/policy/moto

bench-rosenbrock: build $(VENV)/.heavy ## MORE on the 15-dimensional Rosenbrock function, over 30 seeds
	$(PYTHON) experiments/black_box.py --methods more --tasks rosenbrock:15 --seeds 30
