# Linux on arm64, with Debian's cross compiler.
get_filename_component(BUILD ${CMAKE_CURRENT_LIST_DIR}/../../build ABSOLUTE)
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_CXX_COMPILER aarch64-linux-gnu-g++)

set(Python_INCLUDE_DIR ${BUILD}/arm64/python/include/python3.14)
set(PYBIND11_USE_CROSSCOMPILING ON)
set(PYTHON_MODULE_EXTENSION .cpython-312-aarch64-linux-gnu.so)
set(PYTHON_MODULE_DEBUG_POSTFIX "")
set(PYTHON_IS_DEBUG OFF)
