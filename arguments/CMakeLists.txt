add_library(ffk_arguments STATIC arguments.c)
ffk_configure_target(ffk_arguments)
target_include_directories(ffk_arguments PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(ffk_arguments PUBLIC ffk::ffk)
