.PHONY: experiment-forecast experiment-directions bench-explain

experiment-forecast: build $(VENV)/.light ## Print the figures of docs/forecast.md that the full-size logs give
	go test -tags datasets -count 1 -v -run '^TestDatasets' ./internal/engine
	$(PYTHON) -m pytest --capture no tests/datasets/test_forecast.py

experiment-directions: build $(VENV)/.heavy ## Try the direction of risk in the lander's simulator, beside LIME
	$(PYTHON) experiments/directions.py
	$(PYTHON) experiments/exits.py

bench-explain: ## Time default explanations on the walker and the lander
	go test -tags datasets -run '^$$' -bench '^BenchmarkExplain$$' ./internal/engine
