VENV := .venv
BIN := $(VENV)/bin
UV := $(or $(shell command -v uv),$(abspath build/uv/bin/uv))
SYNC := $(UV) sync --quiet --inexact

.PHONY: demo test benchmark benchmark-long gpu core-in-place install install-dev

demo: install
	$(BIN)/colorsal demo -o out

test: install-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache --no-logo
	PATH="$(abspath $(BIN)):$$PATH" OMP_NUM_THREADS=1 PYTHONDONTWRITEBYTECODE= \
		$(BIN)/pytest --numprocesses 2 --dist worksteal

install: | $(BIN)/python
	$(SYNC) --no-default-groups

install-dev: | $(BIN)/python
	$(SYNC)

# With pip, which the install commands in colorsal's error messages use.
$(BIN)/python: | $(UV)
	$(UV) venv --quiet --clear --seed $(VENV)

# Run outside the checkout, where pyenv's python3 would require the version in .python-version.
$(abspath build/uv/bin/uv):
	cd / && python3 -m venv "$(abspath build/uv)"
	build/uv/bin/python -m pip install --quiet uv

BENCHMARK := $(BIN)/pytest --benchmark

benchmark: build/peers/pysodmetrics/pyvenv.cfg build/peers/pysaliency/pyvenv.cfg
	-$(MAKE) build/peers/minepy/pyvenv.cfg PEER_PYTHON=3.10  # it builds on nothing newer
	$(SYNC) --group benchmark
	$(BENCHMARK) --figures-json build/benchmark.json -m "not long" benchmarks
	$(BIN)/python -m benchmarks.compare build/benchmark.json

benchmark-long: install-dev
	mkdir -p build
	$(BENCHMARK) --figures-json build/benchmark-long.json -m long benchmarks

# On a machine with an NVIDIA GPU and the CUDA toolkit. `make gpu PYTHON=python3` installs nothing,
# and uses that interpreter's packages, as on a GPU image that has only Python 3.12.
GPU_PYTHON := $(or $(PYTHON),$(BIN)/python)
gpu: $(if $(PYTHON),core-in-place,install-dev)
	mkdir -p build
	$(GPU_PYTHON) -m pytest --benchmark --figures-json build/gpu.json --gpu tests/fast \
		benchmarks/test_cuda.py
	ncu --set full --launch-count 40 --force-overwrite --export build/rncw \
		$(GPU_PYTHON) -m pytest --benchmark benchmarks/test_cuda.py -k "device_stack and rncw"
	for tool in memcheck initcheck synccheck racecheck; do \
		compute-sanitizer --tool $$tool --error-exitcode 1 $(GPU_PYTHON) -m pytest --gpu -q \
			tests/fast -k "repeat_exactly or mix_host or several_groups or hard_images" || exit 1; \
	done
	$(GPU_PYTHON) -m benchmarks.compare --gpu build/gpu.json

core-in-place:
	$(PYTHON) setup.py --quiet build_ext --inplace

# The peers' requirements conflict with ours and with each other's.
.DELETE_ON_ERROR:
build/peers/%/pyvenv.cfg: benchmarks/peers/%.txt | $(UV)
	$(UV) venv --quiet --clear --no-project $(PEER_PYTHON:%=--python %) $(@D)
	$(UV) pip install --quiet --python $(@D) --requirement $<

include docs/targets.mk tests/platforms/targets.mk
