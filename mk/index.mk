.PHONY: generate bench-index

generate: ## Regenerate the vector kernels
	cd internal/kernel/avo && for pkg in pkg/nearest internal/kernel/rowwise internal/kernel/matrix; do go run ./$${pkg##*/} -out ../../../$$pkg/kernels_amd64.s; done

bench-index: ## Time the nearest-point index on synthetic data
	go test -run '^$$' -bench . ./pkg/nearest
