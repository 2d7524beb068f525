.PHONY: generate bench-index

generate: ## Regenerate the index's vector kernels
	cd pkg/nearest/avo && go run . -out ../kernels_amd64.s

bench-index: ## Time the nearest-point index on synthetic data
	go test -run '^$$' -bench . ./pkg/nearest
