# It links the machine's own MPI, and finds NCCL at run time.
find_package(Threads REQUIRED)
file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_library(halfcore_comm MODULE ${sources})
target_include_directories(halfcore_comm PRIVATE ${PROJECT_SOURCE_DIR}/native ${PROJECT_BINARY_DIR})
target_compile_options(halfcore_comm PRIVATE -Wall -Wextra)
target_link_libraries(halfcore_comm PRIVATE MPI::MPI_CXX Threads::Threads ${CMAKE_DL_LIBS})
target_link_options(halfcore_comm PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map LINKER:--no-undefined)
set_target_properties(halfcore_comm PROPERTIES PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
