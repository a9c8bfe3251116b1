cmake_minimum_required(VERSION 3.20)
project(colorsal LANGUAGES CXX)

option(COLORSAL_SANITIZE "Build with AddressSanitizer and UBSan" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_MSVC_RUNTIME_LIBRARY MultiThreaded)  # so that a wheel needs no DLL beside it

# MSVC has no vector extensions, and GCC on Windows does not align the stack for AVX.
if(WIN32 AND NOT CMAKE_CXX_COMPILER_ID STREQUAL "Clang")
  message(FATAL_ERROR "On Windows, colorsal needs Clang, and not ${CMAKE_CXX_COMPILER_ID}.")
endif()

# Options use GCC syntax. Visual Studio's Clang requires the prefix /clang:.
function(translate_options result)
  if(MSVC)
    list(TRANSFORM ARGN PREPEND /clang:)
  endif()
  set(${result} ${ARGN} PARENT_SCOPE)
endfunction()

if(NOT CMAKE_CROSSCOMPILING)
  set(INTERPRETER Interpreter)
endif()
find_package(Python REQUIRED COMPONENTS ${INTERPRETER} Development.Module)
find_package(pybind11 CONFIG REQUIRED)

include_directories(colorsal/fast/_include csrc/common csrc/segmenter)
# Contraction would make the labels depend on the instruction set.
translate_options(OPTIONS -ffp-contract=off -fno-math-errno -fno-trapping-math -Wall -Wextra)
add_compile_options(${OPTIONS})
if(MSVC)
  add_compile_options(/clang:-O3)  # matches the Release flags of other platforms
endif()
if(COLORSAL_SANITIZE)
  add_compile_definitions(COLORSAL_SANITIZE)
  add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all -O1 -g1)
  add_link_options(-fsanitize=address,undefined)
endif()

set(BINDINGS csrc/module.cpp csrc/contrast/binding.cpp csrc/image/binding.cpp
  csrc/scorer/binding.cpp csrc/segmenter/binding.cpp)
set(SEGMENTER forest.cpp graph.cpp segment.cpp)
set(MERGE_SOURCES merger.cpp edge_restorer.cpp stitcher.cpp)
set(CONTRAST palette.cpp regions.cpp sums.cpp)
list(TRANSFORM SEGMENTER PREPEND csrc/segmenter/)
list(TRANSFORM MERGE_SOURCES PREPEND csrc/segmenter/)
list(TRANSFORM CONTRAST PREPEND csrc/contrast/)
pybind11_add_module(_core NO_EXTRAS ${BINDINGS} ${SEGMENTER} ${MERGE_SOURCES} ${CONTRAST}
  csrc/common/arena.cpp csrc/image/matting.cpp)
find_package(Threads REQUIRED)
target_link_libraries(_core PRIVATE Threads::Threads)

# pybind11's headers take most of the build's time, so the bindings are compiled as one file.
set_target_properties(_core PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
set_source_files_properties(${BINDINGS} PROPERTIES UNITY_GROUP bindings)

# These files are dominated by dependent loads, and auto-vectorization slows them down.
translate_options(OPTIONS -fno-tree-vectorize -fno-tree-slp-vectorize)
set_source_files_properties(${MERGE_SOURCES} PROPERTIES COMPILE_OPTIONS "${OPTIONS}")

# The scorer does not affect labels, so it may use contraction.
translate_options(OPTIONS -ffp-contract=fast)
set_source_files_properties(csrc/scorer/scorer.cpp PROPERTIES COMPILE_OPTIONS "${OPTIONS}")

function(add_kernels name)
  add_library(${name} OBJECT csrc/segmenter/kernels.cpp csrc/scorer/scorer.cpp
    csrc/contrast/contrast_kernels.cpp csrc/image/spectrum.cpp csrc/image/image_kernels.cpp)
  target_compile_definitions(${name} PRIVATE INSTRUCTION_SET=${name})
  translate_options(OPTIONS -fopenmp-simd ${ARGN})
  target_compile_options(${name} PRIVATE ${OPTIONS})
  target_link_libraries(_core PRIVATE ${name})
endfunction()

include(CheckCXXSymbolExists)
check_cxx_symbol_exists(__x86_64__ "" COLORSAL_X86)
check_cxx_symbol_exists(__aarch64__ "" COLORSAL_ARM64)

# The instruction set that every processor of the target architecture supports.
set(BASE_INSTRUCTION_SET baseline)
if(COLORSAL_ARM64)
  set(BASE_INSTRUCTION_SET neon)
endif()
add_compile_definitions(BASE_INSTRUCTION_SET=${BASE_INSTRUCTION_SET})
if(COLORSAL_X86)
  add_compile_definitions(COLORSAL_X86)
endif()
add_kernels(${BASE_INSTRUCTION_SET})

if(COLORSAL_X86)
  add_kernels(avx2 -mavx2 -mfma)
  add_kernels(avx512 -mavx512vl -mavx512bw -mavx512dq -mfma -mprefer-vector-width=512)
endif()
