# These link the library's objects, so that they can put a simulated GPU behind a context.
ffk_add_gtest(ffk_hardening_tests
  SOURCES allocator_test.cpp faults.cpp hooks.cpp out_of_memory_test.cpp tuning_test.cpp
          ../host/tune/simulated.cpp
  LIBRARIES ffk_test_experts ffk_test_support ffk_objects)

if(NOT TARGET ffk_checkpoint)
  return()
endif()

# The checkpoint library once more, calling meter.cpp for every basic block that it runs.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/checkpoint/*.c)
add_library(ffk_metered_checkpoint OBJECT ${sources})
ffk_configure_test_target(ffk_metered_checkpoint)
target_compile_options(ffk_metered_checkpoint PRIVATE -fsanitize-coverage=trace-pc)
target_include_directories(ffk_metered_checkpoint PRIVATE ${PROJECT_SOURCE_DIR}/include)
target_include_directories(ffk_metered_checkpoint SYSTEM PUBLIC ${FFK_JANSSON_INCLUDE_DIR})
target_link_libraries(ffk_metered_checkpoint PUBLIC
  $<IF:$<BOOL:${FFK_STATIC_JANSSON}>,${FFK_JANSSON_ARCHIVE},${FFK_JANSSON_LIBRARY}>)
set_target_properties(ffk_metered_checkpoint PROPERTIES EXPORT_COMPILE_COMMANDS OFF)

# ffk_test_files gives only its objects, since linking it would bring the ordinary library too.
target_sources(ffk_hardening_tests PRIVATE
  limits_test.cpp loading_test.cpp meter.cpp $<TARGET_OBJECTS:ffk_test_files>)
if(NOT FFK_SANITIZE) # Sanitizers would make its large models slow, and have nothing to add.
  target_sources(ffk_hardening_tests PRIVATE cost_test.cpp)
endif()
target_link_libraries(ffk_hardening_tests PRIVATE ffk_metered_checkpoint)
target_link_options(ffk_hardening_tests PRIVATE
  LINKER:--wrap=malloc,--wrap=calloc,--wrap=realloc,--wrap=strdup,--wrap=free)
