# Windows on x86-64 with Clang. Zig's package brings it, with the headers and the C++ library.
get_filename_component(BUILD ${CMAKE_CURRENT_LIST_DIR}/../../build ABSOLUTE)
set(CMAKE_SYSTEM_NAME Windows)
set(CMAKE_SYSTEM_PROCESSOR AMD64)
set(CMAKE_CXX_COMPILER ${BUILD}/tools/bin/python -m ziglang c++ -target x86_64-windows-gnu)

set(Python_INCLUDE_DIR ${BUILD}/windows/python/include)
set(Python_LIBRARY ${BUILD}/windows/python/libs/python314.lib)
set(PYBIND11_USE_CROSSCOMPILING ON)
set(PYTHON_MODULE_EXTENSION .cp314-win_amd64.pyd)
set(PYTHON_MODULE_DEBUG_POSTFIX "")
set(PYTHON_IS_DEBUG OFF)
