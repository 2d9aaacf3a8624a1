target_sources(ffk_tests PRIVATE device_test.cpp)

# These put a simulated GPU behind a context, so they link the library's objects.
ffk_add_gtest(ffk_tune_tests
  SOURCES cache_test.cpp lines.cpp search_test.cpp simulated.cpp
  LIBRARIES ffk_test_support ffk_objects)

# The cache's code once more, calling growth_test.cpp for every basic block that it runs.
set(counted cache entry file table)
list(JOIN counted | counted_pattern)
list(TRANSFORM counted REPLACE .+ ${PROJECT_SOURCE_DIR}/host/tune/\\0.c)
add_library(ffk_counted_cache OBJECT ${counted})
ffk_configure_test_target(ffk_counted_cache)
target_compile_options(ffk_counted_cache PRIVATE -fsanitize-coverage=trace-pc)
target_include_directories(ffk_counted_cache PRIVATE ${PROJECT_SOURCE_DIR}/include)
set_target_properties(ffk_counted_cache PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
ffk_add_gtest(ffk_tune_growth_tests
  SOURCES growth_test.cpp lines.cpp simulated.cpp
          "$<FILTER:$<TARGET_OBJECTS:ffk_objects>,EXCLUDE,/host/tune/(${counted_pattern})\\.c\\.>"
  LIBRARIES ffk_counted_cache ffk_test_support $<TARGET_PROPERTY:ffk_objects,INTERFACE_LINK_LIBRARIES>)

if(TARGET ffk_cli_tests)
  target_sources(ffk_cli_tests PRIVATE command_test.cpp)
endif()
