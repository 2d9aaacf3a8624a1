target_sources(ffk_tests PRIVATE device_test.cpp)

# These put a simulated GPU behind a context, so they link the library's objects.
ffk_add_gtest(ffk_tune_tests
  SOURCES cache_test.cpp search_test.cpp simulated.cpp
  LIBRARIES ffk_test_support ffk_objects)

if(TARGET ffk_cli_tests)
  target_sources(ffk_cli_tests PRIVATE command_test.cpp)
endif()
