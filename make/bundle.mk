# A folder that tests and times the engines on a GPU machine with no Rust, R or network. See docs/devices.md.

.PHONY: device-bundle test-device-bundle

BUNDLE := dist/device-bundle
BUNDLE_BUILD := LIBTORCH="$(CURDIR)/.env-bundle/lib/python3.12/site-packages/torch" CARGO_TARGET_DIR=$(OLD_TCH)/target cargo

# $(call test_program,cargo's choice of target)
test_program = $$($(BUNDLE_BUILD) test $(OLD_ENGINE) $(1) --no-run 2>&1 | sed -n 's/.*Executable.*(\(.*\))$$/\1/p')

.env-bundle/.complete: bench/bundle-environment.yml
	$(call conda_env,.env-bundle,bench/bundle-environment.yml)

device-bundle: staged-tch-0.24 .env-bundle/.complete
	$(BUNDLE_BUILD) build $(OLD_ENGINE) --lib --tests
	cargo build --release --locked --package netbag --example workload --example sequence_step
	rm -rf $(BUNDLE)
	mkdir -p $(BUNDLE)/{bin/engine,bench,tests/fixtures}
	cp $(OLD_TCH)/target/release/libnetbag_torch.so $(RELEASE)/examples/{workload,sequence_step} $(BUNDLE)/bin/engine
	cp "$(call test_program,--lib)" $(BUNDLE)/bin/engine/unit-tests
	cp "$(call test_program,--test engine)" $(BUNDLE)/bin/engine/engine-tests
	strip $(BUNDLE)/bin/engine/*
	cp bench/{gpu.py,peer_graphs.py,peer_jax.py,peer_torch.py,workload.py,workloads.csv,sequences/peer.py} $(BUNDLE)/bench
	cp -R tests/fixtures/models $(BUNDLE)/tests/fixtures
	cp bench/bundle.py $(BUNDLE)/run.py
	test $$(du -sm $(BUNDLE) | cut -f1) -lt 50

test-device-bundle: device-bundle
	.env-bundle/bin/python $(BUNDLE)/run.py
