add_library(faulty_runtime MODULE faulty_runtime.cc)
target_include_directories(faulty_runtime SYSTEM PRIVATE ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES})
target_link_libraries(faulty_runtime PRIVATE ${CMAKE_DL_LIBS})
set_target_properties(faulty_runtime PROPERTIES PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/sim)
