add_library(ffk_reference STATIC blocks.c dense.c parallel.c routed.c seeded.c values.c weights.c)
ffk_configure_target(ffk_reference)
target_include_directories(ffk_reference PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(ffk_reference PUBLIC ffk::ffk PRIVATE Threads::Threads m)
