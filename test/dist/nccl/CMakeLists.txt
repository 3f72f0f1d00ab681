# Runs the comm module's NCCL calls on a machine's GPUs. It needs neither MPI nor Node there.
find_package(Threads REQUIRED)
add_executable(halfcore_nccl_check check.cc ${PROJECT_SOURCE_DIR}/native/comm/nccl_link.cc)
target_include_directories(halfcore_nccl_check PRIVATE ${PROJECT_SOURCE_DIR}/native ${PROJECT_BINARY_DIR})
target_compile_options(halfcore_nccl_check PRIVATE -O1 -Wall -Wextra)
target_link_libraries(halfcore_nccl_check PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
set_target_properties(halfcore_nccl_check PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
