.PHONY: test-arm64 generate bench-index

generate: ## Regenerate the vector kernels
	cd internal/kernel/avo && for pkg in pkg/nearest internal/kernel/rowwise internal/kernel/matrix; do go run ./$${pkg##*/} -out ../../../$$pkg/kernels_amd64.s; done

test-arm64: ## Run the tests of the kernels and of what is built on them for arm64, under qemu-user
	scripts/install-tool $(TOOLS) qemu-aarch64
	GOARCH=arm64 go test -exec qemu-aarch64 ./internal/kernel/matrix ./internal/kernel/rowwise ./internal/neural/... ./pkg/policy/network

bench-index: ## Time the nearest-point index on synthetic data
	go test -run '^$$' -bench . ./pkg/nearest
