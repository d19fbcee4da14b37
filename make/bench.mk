# Benchmarks. docs/benchmarks.md has their method and their latest figures.

.PHONY: bench bench-main bench-features lint-bench bench-accuracy bench-statistics bench-memory

.env-peers/.complete: bench/environment.yml
	$(call conda_env,.env-peers,bench/environment.yml)

bench: bench-main bench-features

# BENCH takes workloads or sets from bench/workloads.csv, and --rounds N.
bench-main: rpkg .env-peers/.complete
	cargo build --release --locked --example fma_peak
	.env-peers/bin/python bench/compare.py $(RELEASE)/examples/fma_peak $(BENCH)

# The torch engine beside PyTorch on DEVICE. For CUDA, PYTHON must have a PyTorch that reaches it.
.PHONY: bench-device
DEVICE ?= cuda
bench-device: engine $(if $(PYTHON),,.env-peers/.complete)
	cargo build --release --locked --package netbag --example workload
	NETBAG_TORCH_ENGINE=$(RELEASE)/libnetbag_torch.so \
		$(or $(PYTHON),.env-peers/bin/python) bench/device.py $(RELEASE)/examples/workload $(DEVICE) $(BENCH)

# CASES takes cases or verbs from bench/features/cases.csv.
bench-features: staged rpkg engine .env-peers/.complete
	$(BUILD_C) bench/features/host.c $(NETBAG_FLAGS) -o "$(C_BUILD)/features"
	.env-peers/bin/python bench/features.py "$(C_BUILD)/features" $(CASES)

.env-boosting/.complete: bench/boosting-environment.yml
	$(call conda_env,.env-boosting,bench/boosting-environment.yml)

# TABLES takes a folder of further tables.
bench-accuracy: rpkg .env-boosting/.complete
	Rscript bench/tables.R .env-boosting/bin/python $(TABLES)
	Rscript bench/accuracy.R
	Rscript bench/default_time.R

bench-statistics: rpkg
	Rscript bench/statistics.R

bench-memory: rpkg engine
	Rscript bench/folder_memory.R
	for limit in Inf 256e6; do Rscript bench/split_memory.R $$limit; done
	for study in plans budget; do \
		NETBAG_TORCH_ENGINE=$(RELEASE)/libnetbag_torch.so \
			cargo run --release --locked --package netbag-torch --example memory -- $$study; \
	done

lint-bench: rpkg
	$(BUILD_C) -fsyntax-only -Iinclude bench/features/host.c
	LINTR_ERROR_ON_LINT=true R_LINTR_LINTER_FILE=$(CURDIR)/rpkg/.lintr Rscript -e 'lintr::lint_dir("bench")'
