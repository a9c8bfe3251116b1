"""Builds colorsal._core with CMake. The package's metadata is in pyproject.toml."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pybind11
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import PlatformError

WINDOWS_ERROR_MESSAGE = (
    "Building colorsal on Windows needs Visual Studio's Clang. In the installer of Visual Studio"
    ' or its Build Tools, choose "Desktop development with C++", and under it'
    ' "C++ Clang tools for Windows". Then run this command again.'
)


class CMakeBuild(build_ext):
    def build_extension(self, ext: Extension) -> None:
        output = Path(self.get_ext_fullpath(ext.name)).resolve().parent
        options = [
            "-DCMAKE_BUILD_TYPE=Release",
            f"-DCMAKE_LIBRARY_OUTPUT_DIRECTORY_RELEASE={output}",
            f"-DPython_EXECUTABLE={sys.executable}",
            f"-Dpybind11_DIR={pybind11.get_cmake_dir()}",
        ]
        if sys.platform == "win32" and "CMAKE_GENERATOR" not in os.environ:
            options += ["-T", "ClangCL"]
        # A fresh directory, since CMake's cache would name the tools of an earlier, isolated build.
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as build:
            source = Path(__file__).resolve().parent
            configured = subprocess.run(["cmake", "-S", source, "-B", build, *options])
            if configured.returncode and sys.platform == "win32":
                raise PlatformError(WINDOWS_ERROR_MESSAGE)
            configured.check_returncode()
            jobs = os.environ.get("CMAKE_BUILD_PARALLEL_LEVEL") or str(os.cpu_count() or 1)
            command = ["cmake", "--build", build, "--config", "Release", "--parallel", jobs]
            subprocess.run(command, check=True)


setup(ext_modules=[Extension("colorsal._core", sources=[])], cmdclass={"build_ext": CMakeBuild})
