if(NOT FFK_WITH_CUDA)
  return()
endif()

# Tests that call the CUDA runtime themselves. They join the one suite.
target_sources(ffk_tests PRIVATE
  capture_test.cpp cublaslt_test.cpp foreign_kernels.cu ordering_test.cpp)
target_link_libraries(ffk_tests PRIVATE CUDA::cudart_static)
target_compile_definitions(ffk_tests PRIVATE FFK_CUDA_LIBRARY_DIR="${CUDAToolkit_LIBRARY_DIR}")

# The library's objects with a stand-in for the CUDA runtime. They need no GPU.
ffk_add_gtest(ffk_other_machine_tests
  SOURCES other_machine_test.cpp stand_in.cpp $<TARGET_OBJECTS:ffk_objects>
  LIBRARIES ffk_test_support ${CMAKE_DL_LIBS})
target_include_directories(ffk_other_machine_tests SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
target_link_options(ffk_other_machine_tests PRIVATE LINKER:--wrap=dlopen)

# A library without code for the card. Only the probe is compiled again: as machine code for
# compute capability 7.5, which no card that ffk accepts can run.
ffk_add_gtest(ffk_no_code_tests
  SOURCES no_code_test.cpp ${PROJECT_SOURCE_DIR}/cuda/probe.cu
          "$<FILTER:$<TARGET_OBJECTS:ffk_objects>,EXCLUDE,/probe\\.cu\\.>"
  LIBRARIES ffk_test_support CUDA::cudart_static ${CMAKE_DL_LIBS})
set_target_properties(ffk_no_code_tests PROPERTIES CUDA_ARCHITECTURES 75-real)
