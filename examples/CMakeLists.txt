add_executable(ffk_minimal minimal.c)
ffk_configure_target(ffk_minimal)
target_link_libraries(ffk_minimal PRIVATE ffk::ffk)

add_subdirectory(decoder)

if(FFK_BUILD_TESTS)
  enable_testing()
  add_test(NAME Examples.QuickMinimal COMMAND ffk_minimal)
  # Without a return code to go by, the pattern must be the whole output.
  set_tests_properties(Examples.QuickMinimal PROPERTIES
    LABELS quick PASS_REGULAR_EXPRESSION "^y = \\[0\\.731, 3\\.523\\]\n$")
endif()
