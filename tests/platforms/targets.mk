# Checks on other platforms, all run from Linux on x86-64: see docs/platforms.md.
.PHONY: test-windows test-arm64 wheel cross-tools

TOOLS := $(abspath build/tools/bin)
export ORT_DISABLE_TELEMETRY := 1

require_command = @command -v $(1) > /dev/null || { echo "$(1) is missing: $(2)" >&2; exit 1; }

cross-tools: | $(UV)
	UV_PROJECT_ENVIRONMENT=build/tools $(SYNC) --only-group cross-build

# ---- Another platform's Python, packages and core ----

build/windows/%: CONDA_PLATFORM := win-64
build/windows/%: WHEELS := x86_64-pc-windows-msvc
build/windows/%: PACKAGES := Lib/site-packages
build/windows/%: EXTRAS := --group test --extra cluster
build/arm64/%: CONDA_PLATFORM := linux-aarch64
build/arm64/%: WHEELS := aarch64-manylinux_2_28
build/arm64/%: PACKAGES := lib/python3.14/site-packages
build/arm64/%: EXTRAS := --group test

.PRECIOUS: build/%/python/conda-meta build/%/.packages
build/%/python/conda-meta:
	$(call require_command,micromamba,see https://mamba.readthedocs.io)
	micromamba create --quiet --yes --prefix $(abspath $(@D)) --platform $(CONDA_PLATFORM) \
		--channel conda-forge python=3.14

build/%/.packages: pyproject.toml | cross-tools build/%/python/conda-meta
	$(UV) --quiet pip install --python $(TOOLS)/python --python-version 3.14 --python-platform $(WHEELS) \
		--only-binary :all: --target $(@D)/python/$(PACKAGES) --requirement $< $(EXTRAS)
	touch $@

# The core is written next to the native one, with another file suffix.
define cross_build
	$(TOOLS)/cmake -S . -B build/$(1)/core --log-level=WARNING -DCMAKE_BUILD_TYPE=Release \
		--toolchain $(abspath tests/platforms/$(1).cmake) \
		-DCMAKE_LIBRARY_OUTPUT_DIRECTORY=$(abspath colorsal) \
		-Dpybind11_DIR="$$($(TOOLS)/python -m pybind11 --cmakedir)"
	$(TOOLS)/cmake --build build/$(1)/core
endef

build/native.npz: install-dev
	mkdir -p $(@D)
	$(BIN)/python -m tests.platforms.results $@

AGREEMENT_TESTS := -m pytest --quick --agree-with build/native.npz

# ---- Windows, under Wine ----

WINE := WINEPREFIX=$(abspath build/windows/wine) WINEDEBUG=-all \
	WINEDLLOVERRIDES='mscoree,mshtml=;ucrtbase=n,b' PYTHONPATH='Z:$(CURDIR)' NUMBA_CACHE_DIR='C:\numba' wine

# Wine 8 lacks calls that _wmi and shutil.copy2 would make. Python does without both.
build/windows/wine/.ready: | build/windows/.packages
	$(call require_command,wine,apt-get install --no-install-recommends wine wine64)
	mkdir -p $(@D)
	rm -f build/windows/python/DLLs/_wmi.pyd
	echo "import _winapi; del _winapi.CopyFile2" > build/windows/python/Lib/sitecustomize.py
	$(WINE) winecfg -v win10
	touch $@

SHIM := build/windows/python/bcryptprimitives.dll
$(SHIM): tests/platforms/bcryptprimitives.c | build/windows/.packages
	$(TOOLS)/python -m ziglang cc -target x86_64-windows-gnu -O3 -shared $< -ladvapi32 -o $@

WINDOWS_TESTS := $(WINE) build/windows/python/python.exe $(AGREEMENT_TESTS)

# It gets its own process: once ONNX Runtime is loaded, Wine crashes when libtiff prints an error.
CORRUPT_TIFF_TEST := tests/image/test_image_files.py::test_corrupt_file_decodes_or_error_names_the_file[tif]

# Python does not start under Wine if its output is a file, so it goes through a pipe.
test-windows: private SHELL := bash
test-windows: private .SHELLFLAGS := -o pipefail -c
test-windows: build/windows/wine/.ready build/windows/.packages $(SHIM) build/native.npz
	$(call cross_build,windows)
	$(WINDOWS_TESTS) --deselect "$(CORRUPT_TIFF_TEST)" $(or $(TESTS),tests) 2>&1 | cat
	$(WINDOWS_TESTS) "$(CORRUPT_TIFF_TEST)" 2>&1 | cat

# ---- arm64, under QEMU ----

QEMU := NUMBA_CACHE_DIR=build/arm64/numba qemu-aarch64 -cpu neoverse-n1 -L build/arm64/root
CORE_TESTS := tests/platforms tests/fast/test_segment.py \
	tests/image/test_reading.py::test_resizing_is_exact_in_every_instruction_set

# QEMU would show the host's /proc/cpuinfo, on which ONNX Runtime crashes.
build/arm64/root/proc/cpuinfo: tests/platforms/cpuinfo
	mkdir -p $(@D)
	ln -sfn /usr/aarch64-linux-gnu/lib build/arm64/root/lib
	for core in $$(seq $$(nproc --all)); do sed "1s/0/$$((core - 1))/" $<; done > $@

test-arm64: build/arm64/root/proc/cpuinfo build/arm64/.packages build/native.npz
	$(call require_command,aarch64-linux-gnu-g++,apt-get install g++-aarch64-linux-gnu)
	$(call require_command,qemu-aarch64,apt-get install qemu-user)
	$(call cross_build,arm64)
	$(QEMU) build/arm64/python/bin/python $(AGREEMENT_TESTS) $(or $(TESTS),$(CORE_TESTS))

# ---- A Linux wheel, repaired, then installed and run with no compiler on the PATH ----

wheel: cross-tools
	rm -rf build/wheel
	$(UV) --quiet build --out-dir build/wheel
	PATH="$(TOOLS):$$PATH" auditwheel repair --wheel-dir build/wheel/repaired build/wheel/*.whl
	$(UV) --quiet venv build/wheel/env
	cd build/wheel && export PATH="$$PWD/env/bin" PYTHONPATH= && \
		$(UV) --quiet pip install --python env --only-binary :all: repaired/*.whl && \
		colorsal demo -o out
