.PHONY: bench-dashboard update-uplot

UPLOT ?= 1.6.32

bench-dashboard: build tools $(VENV)/.light ## Time each view in Chromium, with 200,000 nodes and 10,000 episodes
	$(PYTHON) experiments/dashboard_speed.py

update-uplot: ## Copy version UPLOT of the dashboard's plotting library into the tree (needs npm)
	cd internal/report/dashboard/app/vendor/uplot && archive=$$(npm pack --silent uplot@$(UPLOT)) && \
		tar -xzf $$archive --strip-components 1 package/LICENSE && \
		tar -xzf $$archive --strip-components 2 package/dist/uPlot.esm.js package/dist/uPlot.min.css && rm $$archive
