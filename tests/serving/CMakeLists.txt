target_sources(ffk_tests PRIVATE host_memory_test.cpp promise_test.cpp repeat_test.cpp)

if(TARGET ffk_checkpoint)
  ffk_add_gtest(ffk_serving_tests
    SOURCES threads_test.cpp
    LIBRARIES ffk_test_experts ffk::checkpoint)

  # All that a build under ThreadSanitizer needs.
  add_custom_target(ffk_thread_tests)
  add_dependencies(ffk_thread_tests ffk_cpu_tests ffk_serving_tests)
endif()
