# The CUDA simulator: a libcudart.so.13 that interprets PTX. It needs the toolkit's headers and nothing else from it.
cmake_minimum_required(VERSION 3.25)
project(halfcore_simulator LANGUAGES CXX)

if(CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES)
  set(cuda_headers ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES})
else()
  find_package(CUDAToolkit 13 REQUIRED)
  set(cuda_headers ${CUDAToolkit_INCLUDE_DIRS})
endif()

file(GLOB sources CONFIGURE_DEPENDS
  checks/*.cc counters/*.cc decode/*.cc executor/*.cc instructions/*.cc memory/*.cc ptx/*.cc runtime/*.cc)
add_library(halfcore_simulator SHARED ${sources})
target_include_directories(halfcore_simulator PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_include_directories(halfcore_simulator SYSTEM PRIVATE ${cuda_headers})
target_compile_features(halfcore_simulator PRIVATE cxx_std_20)

# It runs only where it was built, so it may use every instruction that this processor has.
target_compile_options(halfcore_simulator PRIVATE
  -O2 -march=native -ftree-vectorize -fwrapv -fno-strict-aliasing -ffp-contract=off -fno-math-errno -fno-trapping-math
  -fno-semantic-interposition -fvisibility-inlines-hidden -Wall -Wextra -Wno-missing-field-initializers -Wno-psabi)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  target_compile_options(halfcore_simulator PRIVATE -mprefer-vector-width=512)
endif()
# Products of 16-bit values are exact in float32, so fusing them changes nothing but speed.
set_source_files_properties(instructions/fragments.cc PROPERTIES COMPILE_OPTIONS -ffp-contract=fast)
# Code that runs once a kernel or once a call is built for a short compile.
file(GLOB cold_sources decode/*.cc ptx/*.cc runtime/*.cc counters/log.cc)
set_source_files_properties(${cold_sources} PROPERTIES COMPILE_OPTIONS -O1)

# It installs a signal handler, so it must stay loaded.
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/runtime/exports.map)
target_link_options(halfcore_simulator PRIVATE
  LINKER:--version-script=${exports} LINKER:-Bsymbolic LINKER:--no-undefined LINKER:-z,nodelete)
set_target_properties(halfcore_simulator PROPERTIES
  OUTPUT_NAME cudart SOVERSION 13 LINK_DEPENDS ${exports} LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/sim)
