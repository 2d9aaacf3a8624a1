if(NOT TARGET ffk_checkpoint)
  return()
endif()

# Writes checkpoints, for the tests of the program and the decoder too.
add_library(ffk_test_files STATIC expected_ffn.cpp files.cpp gguf_file.cpp grouped_model.cpp
  moe_model.cpp)
ffk_configure_test_target(ffk_test_files)
ffk_reuse_test_headers(ffk_test_files)
target_link_libraries(ffk_test_files PUBLIC ffk_test_support ffk::checkpoint)

ffk_add_gtest(ffk_checkpoint_tests
  SOURCES family_test.cpp folder_test.cpp gguf_layer_test.cpp gguf_test.cpp grouped_test.cpp
          layer_test.cpp moe_test.cpp quantized_test.cpp reader_test.cpp safety_test.cpp
          shard_test.cpp writer_test.cpp
  LIBRARIES ffk_test_files)
set_property(SOURCE family_test.cpp PROPERTY COMPILE_DEFINITIONS
  FFK_FAMILIES_PAGE="${PROJECT_SOURCE_DIR}/docs/families.md")
