# The runtime and the torch engine.

.PHONY: engine lint-rust test-rust

CRATES := --workspace $(if $(LIBTORCH),,--exclude netbag-torch)

engine: tools
	$(if $(LIBTORCH),cargo build --release --locked --package netbag-torch)

# rustfmt does not follow modules that a macro declares.
FAMILY_FILES := $(wildcard rust/netbag/src/family/*.rs)

lint-rust: tools
	cargo fmt --all --check
	rustfmt --check --edition 2024 $(FAMILY_FILES)
	cargo clippy --release --locked $(CRATES) --all-targets -- --deny warnings

KERNEL_TESTS := product softmax gradients determinism

# The kernels are tested again on the narrower vectors that this processor has.
test-rust: engine
	cargo test --release --locked $(CRATES)
	for level in avx2 baseline; do \
		NETBAG_SIMD=$$level cargo test --release --locked $(CRATES) --lib --test runtime -- $(KERNEL_TESTS); \
	done

# The tests of stacks again, on the fused engine's CUDA kernels, which an emulator runs on the CPU.

.PHONY: test-cuda-emulated

EMULATOR := $(CURDIR)/build/cuda/libemulator.so

# With the system's C++ library in the process, a newer libtorch could not be loaded.
$(EMULATOR): tests/cuda/emulator.cpp
	mkdir -p "$(@D)"
	$(CXX) -std=c++17 -O1 -shared -fPIC -static-libstdc++ -Wl,--exclude-libs,ALL -Wall -Wextra -Werror -DDEVICE_HEADER='"$(CURDIR)/tests/cuda/device.h"' $< -ldl -o "$@"

test-rust: $(if $(and $(LIBTORCH),$(filter Linux,$(SYSTEM))),test-cuda-emulated)

test-cuda-emulated: engine $(EMULATOR)
	NETBAG_CUDA_DRIVER="$(EMULATOR)" NETBAG_NVRTC="$(EMULATOR)" NETBAG_TEST_DEVICE=cuda NETBAG_TEST_STACK_ENGINE=fused \
		cargo test --release --locked $(CRATES) --test engine -- stacks::

# The engine on tch 0.24, for PyTorch 2.11. Cargo allows one torch-sys in a workspace, so it is built in a copy.

.PHONY: staged-tch-0.24 lint-tch-0.24 engine-tch-0.24 test-tch-0.24

OLD_TCH := build/tch-0.24
OLD_ENGINE := --release --manifest-path $(OLD_TCH)/Cargo.toml --package netbag-torch

# Cargo keeps all of this lock but tch and what it brings.
$(OLD_TCH)/Cargo.lock: Cargo.lock
	mkdir -p $(@D)
	cp $< $@

staged-tch-0.24: tools $(OLD_TCH)/Cargo.lock
	rm -rf $(OLD_TCH)/{rust,tests}
	cp -pR Cargo.toml rust tests $(OLD_TCH)
	sed -E 's/^(tch|torch-sys) = .*/\1 = "0.24"/' rust/netbag-torch/Cargo.toml > $(OLD_TCH)/rust/netbag-torch/Cargo.toml

lint-rust: $(if $(LIBTORCH),lint-tch-0.24)

# doc-only leaves out torch-sys's C++, which needs libtorch 2.11.
lint-tch-0.24: staged-tch-0.24
	cargo check $(OLD_ENGINE) --all-targets --features tch/doc-only

# LIBTORCH must name a libtorch 2.11. The library has the usual name, so it gets a folder of its own.
engine-tch-0.24: staged-tch-0.24
	cargo build $(OLD_ENGINE) --target-dir $(OLD_TCH)/target

test-tch-0.24: engine-tch-0.24
	cargo test $(OLD_ENGINE) --target-dir $(OLD_TCH)/target
