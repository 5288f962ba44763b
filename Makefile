# Everything that these targets install goes into .venv, except for the system packages of `make deps`.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
JOBS ?= $(shell nproc)
MODEL ?= examples/digits/model

# The libraries of the optional modules, then the tools that the build and the tests use.
DEBIAN_PACKAGES := libgif-dev libgrpc-dev libicu-dev libjpeg-dev liblapack-dev libpng-dev libre2-dev \
	libsentencepiece-dev libwebp-dev zlib1g-dev build-essential ccache pkg-config
CROSS_PACKAGES := qemu-user unicode-data wine wine64
CROSS := $(BIN)/python -m tools.cross
SUDO := $(if $(filter 0,$(shell id -u)),,sudo)
SOURCES = $(wildcard $(shell git ls-files --cached --others --exclude-standard $(1)))

.PHONY: build demo test lint format deps dist bench benchmark test-generated test-emulated sanitize sanitize-quick fuzz \
	bench-int8 dist-aarch64 dist-windows test-windows test-windows-quick link-macos cross-tools clean

build: $(VENV)/.build-tools
	$(BIN)/python build.py
	@test -x $(BIN)/pytfc || $(BIN)/pip install --quiet --no-build-isolation --no-deps --editable .

demo: build
	$(CC) -O2 examples/c/run_model.c $$($(BIN)/pytfc config --cflags --libs) -o build/run_model
	@$(BIN)/python examples/digits/demo.py build/run_model "$(MODEL)"

# As root on Debian, the modules' libraries are installed too. Elsewhere, run `make deps` to test the modules.
test: $(VENV)/.dev-tools
	@if [ -z "$(SUDO)" ] && command -v apt-get >/dev/null; then $(MAKE) deps; fi
	$(MAKE) build
	$(BIN)/python -m pytest --numprocesses $(JOBS) --dist loadfile $(PYTEST_ARGS)

# Seeded random programs and histories. `make test` runs the first few; SEEDS=123-123 repeats one.
SEEDS ?= 5000
test-generated: $(VENV)/.dev-tools build
	SEEDS=$(SEEDS) $(BIN)/python -m pytest --numprocesses $(JOBS) tests/generators $(PYTEST_ARGS)

# Needs qemu-user and gcc-aarch64-linux-gnu.
test-emulated: $(VENV)/.dev-tools build
	PYTHON=$(BIN)/python tools/test_emulated.sh aarch64
	ARM_CPU=neoverse-n1 PYTHON=$(BIN)/python tools/test_emulated.sh aarch64 tests/ops/test_int8.py
	PYTHON=$(BIN)/python tools/test_emulated.sh no-avx

# The suite under the address, undefined-behaviour and leak sanitizers, and its threaded tests under the thread one.
sanitize sanitize-quick: $(VENV)/.dev-tools build
	$(BIN)/python tools/sanitize.py address $(if $(findstring quick,$@),--quick)
	$(BIN)/python tools/sanitize.py thread $(if $(findstring quick,$@),--quick)

# Needs clang and libclang-rt-dev: make fuzz FUZZ_ARGS="graph kernels --seconds 900"
fuzz: $(VENV)/.dev-tools build
	PATH=$(abspath $(BIN)):$$PATH cmake -S fuzz -B build/fuzz -G Ninja -DCMAKE_C_COMPILER=clang \
		-DCMAKE_CXX_COMPILER=clang++
	$(BIN)/cmake --build build/fuzz
	@test -d build/fuzz/corpus || $(BIN)/python fuzz/seeds.py build/fuzz/core/lib/fuzzer build/fuzz/corpus
	$(BIN)/python fuzz/run.py $(FUZZ_ARGS)

lint: $(VENV)/.dev-tools build
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	@echo clang-format; $(BIN)/clang-format --dry-run --Werror $(call SOURCES,'*.c' '*.cc' '*.h')
	@echo clang-tidy; $(BIN)/python tools/tidy.py $(call SOURCES,'*.c' '*.cc')

format: $(VENV)/.dev-tools
	$(BIN)/ruff format
	@$(BIN)/clang-format -i $(call SOURCES,'*.c' '*.cc' '*.h')

deps:
	@if [ "$$(dpkg-query -W -f '$${db:Status-Status}\n' $(DEBIAN_PACKAGES) 2>&1 | sort -u)" != installed ]; then \
		$(SUDO) apt-get update -qq && \
		$(SUDO) env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends $(DEBIAN_PACKAGES); \
	fi

# Whole models against stock and three other engines: make bench BENCH_ARGS="gru minilm --threads 1"
bench: $(VENV)/.bench-tools build
	$(BIN)/python benchmarks/models.py $(BENCH_ARGS)

bench-int8: $(VENV)/.bench-tools build
	$(BIN)/python benchmarks/precision.py $(BENCH_ARGS)

benchmark: $(VENV)/.dev-tools build
	$(BIN)/python benchmarks/python_overhead.py
	$(BIN)/python benchmarks/training.py
	$(BIN)/python benchmarks/scaling.py
	$(BIN)/python benchmarks/cluster.py
	PYTHONPATH=tests $(BIN)/python benchmarks/kernels.py

# These need micromamba, for conda-forge's packages. Each tries what it puts into dist/ in a clean place.
dist: cross-tools $(VENV)/.dev-tools build
	$(CROSS) dist-x86_64
	$(CROSS) try-sdist

dist-aarch64 dist-windows: cross-tools build
	$(CROSS) $@

test-windows test-windows-quick: cross-tools $(VENV)/.dev-tools build
	$(CROSS) $@ $(PYTEST_ARGS)

link-macos: cross-tools
	$(CROSS) $@

cross-tools: $(VENV)/.cross-tools deps
	@$(MAKE) --no-print-directory deps DEBIAN_PACKAGES="$(CROSS_PACKAGES)"

clean:
	rm -rf build dist pytfc/_native pytfc/_capi.abi3.so pytfc/ops.pyi

$(VENV)/.build-tools: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --disable-pip-version-check "setuptools>=77" cffi cmake ninja numpy \
		google-crc32c pillow soundfile soxr tqdm
	@touch $@

# TF-Text asks for the package `tensorflow`, which would be installed over tensorflow-cpu.
$(VENV)/.dev-tools: requirements-dev.txt $(VENV)/.build-tools
	$(BIN)/pip install --quiet --disable-pip-version-check --no-compile --requirement requirements-dev.txt
	$(BIN)/pip install --quiet --disable-pip-version-check --no-compile --no-deps tensorflow-text==2.21.1
	@touch $@

$(VENV)/.cross-tools: requirements-cross.txt $(VENV)/.build-tools
	$(BIN)/pip install --quiet --disable-pip-version-check --no-compile --requirement requirements-cross.txt
	@touch $@

# Keras 2, which transformers needs, asks for the package `tensorflow` too.
$(VENV)/.bench-tools: requirements-bench.txt $(VENV)/.dev-tools
	$(BIN)/pip install --quiet --disable-pip-version-check --no-compile --requirement requirements-bench.txt
	$(BIN)/pip install --quiet --disable-pip-version-check --no-compile --no-deps tf-keras==2.21.0
	@touch $@
