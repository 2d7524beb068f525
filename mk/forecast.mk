.PHONY: suite experiment-drift experiment-handover experiment-forecast experiment-directions experiment-vision bench-forecast bench-explain

FORECASTS := PYTHONPATH=$(PYTHONPATH):experiments $(PYTHON) -m forecasts

suite: build $(VENV)/.heavy ## Record logs from the shipped actors, and score the forecast on them beside gradient boosting
	$(FORECASTS) suite

experiment-forecast: build $(VENV)/.heavy ## Score the forecast beside gradient boosting, and print the figures of pkg/forecast/README.md
	go test -tags datasets -count 1 -v -run '^TestDatasets' ./internal/engine
	$(PYTHON) -m pytest --capture no tests/datasets/test_forecast.py
	$(FORECASTS) table pi0 alarms

experiment-directions: build $(VENV)/.heavy ## Try the direction of risk in the lander's simulator and in MiniGrid, beside LIME and SHAP
	$(FORECASTS) naming masking
	$(PYTHON) experiments/directions.py
	$(PYTHON) experiments/exits.py

experiment-vision: build $(VENV)/.heavy ## Print the figures of docs/vision.md: MiniGrid and the lander from frames, and highway-env
	$(FORECASTS) lava highway lander

experiment-drift: build $(VENV)/.heavy ## Time drift alerts on InvertedDoublePendulum, and count the false ones
	$(PYTHON) experiments/drift.py

experiment-handover: build $(VENV)/.heavy ## Hand a lander over to a fallback at the alerts that --lead chooses
	$(PYTHON) experiments/handover.py

bench-forecast: build $(VENV)/.heavy ## Time the forecast's fit, risks and explanations beside gradient boosting's
	go build -o bin/timing ./experiments/forecasts/timing
	$(FORECASTS) speed

bench-explain: ## Time default explanations on the walker and the lander, with the graph's evidence
	go test -tags datasets -run '^$$' -bench '^BenchmarkExplain$$' ./internal/engine
