foreach(architecture IN LISTS HALFCORE_CUDA_ARCHITECTURES)
  if(NOT architecture MATCHES "^(75|80|90a|120)$")
    message(FATAL_ERROR "HALFCORE_CUDA_ARCHITECTURES takes 75, 80, 90a and 120, got ${architecture}")
  endif()
endforeach()

# Machine code, and PTX for newer cards and the simulator. sm_120 has no instruction that the kernels want beyond
# sm_80's, so its machine code is made from that PTX, which is also what the simulator tests.
function(compile_for sources)
  foreach(architecture IN LISTS ARGN)
    string(REPLACE 120 80 ptx ${architecture})
    set_property(SOURCE ${sources} APPEND PROPERTY COMPILE_OPTIONS --generate-code=arch=compute_${ptx},code=sm_${architecture})
    if(ptx STREQUAL architecture)
      set_property(SOURCE ${sources} APPEND PROPERTY COMPILE_OPTIONS --generate-code=arch=compute_${ptx},code=compute_${ptx})
    endif()
  endforeach()
endfunction()

file(GLOB_RECURSE host_sources CONFIGURE_DEPENDS *.cc)
list(FILTER host_sources EXCLUDE REGEX "/entry\\.cc$")
list(APPEND host_sources ${PROJECT_SOURCE_DIR}/native/core/view.cc)
file(GLOB_RECURSE device_sources CONFIGURE_DEPENDS kernels/*.cu)
file(GLOB hopper_sources CONFIGURE_DEPENDS kernels/hopper/*.cu)
set(portable_sources ${device_sources})
list(FILTER portable_sources EXCLUDE REGEX "/kernels/hopper/")

compile_for("${portable_sources}" ${HALFCORE_CUDA_ARCHITECTURES})
if("90a" IN_LIST HALFCORE_CUDA_ARCHITECTURES)
  compile_for("${hopper_sources}" 90a)
else()
  # The kernels' bodies are left out, and the backend does not choose them.
  list(GET HALFCORE_CUDA_ARCHITECTURES 0 any_architecture)
  compile_for("${hopper_sources}" ${any_architecture})
endif()
string(REGEX REPLACE "a?;|a$" "," built_architectures "${HALFCORE_CUDA_ARCHITECTURES}")
set_property(SOURCE cards.cc PROPERTY COMPILE_DEFINITIONS HALFCORE_BUILT_ARCHITECTURES=${built_architectures})
set_property(SOURCE kernels/boxes.cu kernels/map/dense.cu kernels/map/strided.cu
  kernels/norm/forward.cu kernels/norm/backward.cu APPEND PROPERTY COMPILE_OPTIONS --fmad=false)
# Exact division branches, which makes a fused SiLU slow. The other kind is within two units of float32's last place.
set_property(SOURCE kernels/gemm/mma_float16.cu kernels/gemm/mma_bfloat16.cu ${hopper_sources}
  kernels/gemm/simt.cu kernels/gemm/split_sums.cu kernels/epilogue/separate.cu
  kernels/norm/forward.cu kernels/norm/backward.cu kernels/conv/depthwise.cu kernels/conv/depthwise_sliding.cu
  kernels/conv/narrow_groups.cu
  APPEND PROPERTY COMPILE_OPTIONS --prec-div=false)

set(CMAKE_CUDA_STANDARD 20)
set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20)  # CMake knows this flag only from 3.25.2 on.
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_CUDA_VISIBILITY_PRESET hidden)
list(PREPEND CMAKE_CUDA_COMPILER_LAUNCHER sh ${CMAKE_CURRENT_SOURCE_DIR}/keep-log.sh)

# Fused kernels are put together at run time from snippets of PTX, which the module holds as text.
list(TRANSFORM HALFCORE_CUDA_ARCHITECTURES REPLACE 120 80 OUTPUT_VARIABLE ptx_architectures)
list(REMOVE_DUPLICATES ptx_architectures)
foreach(architecture IN LISTS ptx_architectures)
  set(snippets halfcore_snippets_${architecture})
  add_library(${snippets} OBJECT ptx/snippets.cu)
  set_target_properties(${snippets} PROPERTIES CUDA_PTX_COMPILATION ON)
  target_include_directories(${snippets} PRIVATE ${PROJECT_SOURCE_DIR}/native)
  target_compile_options(${snippets} PRIVATE --gpu-architecture=compute_${architecture} --fmad=false)
  list(APPEND snippet_targets ${snippets})
  list(APPEND snippet_files $<TARGET_OBJECTS:${snippets}>)
endforeach()
add_custom_command(OUTPUT snippet_modules.cc
  COMMAND ${CMAKE_COMMAND} -DOUTPUT=snippet_modules.cc "-DFILES=${snippet_files}" -P ${CMAKE_CURRENT_SOURCE_DIR}/embed-snippets.cmake
  DEPENDS embed-snippets.cmake ${snippet_targets} ${snippet_files} VERBATIM)

add_library(halfcore_cuda_objects OBJECT ${host_sources} ${device_sources} snippet_modules.cc)
target_include_directories(halfcore_cuda_objects PUBLIC ${PROJECT_SOURCE_DIR}/native)
target_include_directories(halfcore_cuda_objects SYSTEM PRIVATE ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES})
target_compile_definitions(halfcore_cuda_objects PRIVATE CCCL_DISABLE_NVTX)
target_compile_options(halfcore_cuda_objects PRIVATE
  "$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-Wno-missing-field-initializers>"
  "$<$<COMPILE_LANGUAGE:CUDA>:--compress-mode=none;--ptxas-options=-v>")

function(add_cuda_module target folder simulated)
  add_library(${target} MODULE entry.cc)
  target_link_libraries(${target} PRIVATE halfcore_cuda_objects ${ARGN})
  target_include_directories(${target} PRIVATE ${PROJECT_BINARY_DIR})
  target_compile_definitions(${target} PRIVATE HALFCORE_SIMULATED=${simulated})
  target_link_options(${target} PRIVATE
    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map LINKER:--no-undefined)
  set_target_properties(${target} PROPERTIES
    PREFIX "" OUTPUT_NAME halfcore_cuda LINKER_LANGUAGE CXX LIBRARY_OUTPUT_DIRECTORY ${folder})
endfunction()

# NVIDIA's wheels keep in lib what the toolkit keeps in lib64.
find_library(CUDART_STATIC libcudart_static.a REQUIRED
  HINTS ${CMAKE_CUDA_IMPLICIT_LINK_DIRECTORIES} ${CMAKE_CUDA_COMPILER_TOOLKIT_ROOT}/lib)
add_cuda_module(halfcore_cuda ${PROJECT_BINARY_DIR} false ${CUDART_STATIC} ${CMAKE_DL_LIBS} rt pthread)

if(TARGET halfcore_simulator)
  add_cuda_module(halfcore_cuda_simulated ${PROJECT_BINARY_DIR}/sim true halfcore_simulator)
  # DT_RPATH, unlike DT_RUNPATH, is searched before LD_LIBRARY_PATH.
  set_target_properties(halfcore_cuda_simulated PROPERTIES BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH "$ORIGIN")
  target_link_options(halfcore_cuda_simulated PRIVATE LINKER:--disable-new-dtags)
endif()
