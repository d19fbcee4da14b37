# `make demo` and `make test` set up all that they need. docs/installing.md lists the other targets.

.DEFAULT_GOAL := demo
.NOTPARALLEL:
.DELETE_ON_ERROR:
SHELL := bash
.SHELLFLAGS := -euo pipefail -c

include make/setup.mk
include make/rust.mk
include make/c.mk
include make/r.mk
include make/dist.mk
include make/cross.mk
include make/bench.mk
include make/bundle.mk
include make/sequences.mk
include make/readme.mk

.PHONY: demo test lint lint-python clean

demo: rpkg
	mkdir -p build
	Rscript examples/r/demo.R build/demo.png

test: lint test-rust test-c test-r test-readme test-dist

lint: lint-rust lint-c lint-r lint-python lint-bench

PYTHON_FILES = $(shell find bench examples tests rust -name '*.py')

lint-python: tools
	ruff check $(PYTHON_FILES)
	ruff format --check $(PYTHON_FILES)
	mypy $(filter-out tests/%,$(PYTHON_FILES))

clean:
	rm -rf build dist target
