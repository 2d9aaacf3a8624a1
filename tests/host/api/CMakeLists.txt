target_sources(ffk_tests PRIVATE
  bad_call_test.cpp bad_descriptor_test.cpp context_test.cpp exports_test.cpp workspace_test.cpp)

# NVTX comes with the CUDA toolkit. It attaches once in a process, so these have one of their own.
if(FFK_WITH_CUDA)
  add_library(ffk_test_profiler SHARED profiler.cpp)
  ffk_configure_test_target(ffk_test_profiler)
  target_include_directories(ffk_test_profiler SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
  target_link_libraries(ffk_test_profiler PRIVATE ${CMAKE_DL_LIBS})

  ffk_add_gtest(ffk_trace_tests
    SOURCES trace_test.cpp
    LIBRARIES ffk_test_experts ffk_test_profiler ffk)
  target_compile_definitions(ffk_trace_tests PRIVATE
    FFK_TEST_PROFILER="$<TARGET_FILE:ffk_test_profiler>")
endif()
