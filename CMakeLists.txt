# The optional CUDA module and, in a checkout, the simulator that tests it. binding.gyp builds the addon.
cmake_minimum_required(VERSION 3.25)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Release, Debug or RelWithDebInfo" FORCE)
endif()
set(HALFCORE_CUDA_ARCHITECTURES "75;80;90a" CACHE STRING "Any of 75, 80 and 90a. Fewer build faster.")
set(CMAKE_CUDA_ARCHITECTURES OFF)  # native/cuda passes its own flags, since CMake 3.25 does not know 90a.
set(CMAKE_CUDA_RUNTIME_LIBRARY None)

project(halfcore LANGUAGES CXX CUDA)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

# A packed release has no test folder.
if(EXISTS ${PROJECT_SOURCE_DIR}/test/simulator/CMakeLists.txt)
  add_subdirectory(test/simulator)
endif()
add_subdirectory(native/cuda)
