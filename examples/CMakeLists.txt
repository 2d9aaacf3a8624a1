add_executable(ffk_minimal minimal.c)
ffk_configure_target(ffk_minimal)
target_link_libraries(ffk_minimal PRIVATE ffk::ffk)

if(FFK_WITH_CUDA)
  # Once with each library: the static one's CUDA runtime must get on with the program's own.
  add_library(ffk_own_runtime_objects OBJECT own_runtime.cu)
  ffk_configure_target(ffk_own_runtime_objects)
  target_include_directories(ffk_own_runtime_objects PRIVATE ${PROJECT_SOURCE_DIR}/include)
  target_link_libraries(ffk_own_runtime_objects PUBLIC CUDA::cudart_static)
  add_executable(ffk_own_runtime)
  target_link_libraries(ffk_own_runtime PRIVATE ffk_own_runtime_objects ffk::ffk)
  add_executable(ffk_own_runtime_static)
  target_link_libraries(ffk_own_runtime_static PRIVATE ffk_own_runtime_objects ffk::ffk_static)
endif()

add_subdirectory(decoder)
add_subdirectory(sharded)

if(FFK_BUILD_TESTS)
  enable_testing()
  add_test(NAME Examples.QuickMinimal COMMAND ffk_minimal)
  # Without a return code to go by, the pattern must be the whole output.
  set_tests_properties(Examples.QuickMinimal PROPERTIES
    LABELS quick PASS_REGULAR_EXPRESSION "^y = \\[0\\.731, 3\\.523\\]\n$")
  if(FFK_WITH_CUDA)
    foreach(program IN ITEMS ffk_own_runtime ffk_own_runtime_static)
      # FFK_REQUIRE_GPU=1 turns the status of a skip into a failure.
      add_test(NAME Examples.${program}
        COMMAND sh -c [[if [ "$FFK_REQUIRE_GPU" = 1 ]; then "$0" || exit 1; else "$0"; fi]]
                $<TARGET_FILE:${program}>)
      set_tests_properties(Examples.${program} PROPERTIES SKIP_RETURN_CODE 77)
    endforeach()
  endif()
endif()
