if(NOT TARGET ffk_checkpoint)
  return()
endif()

ffk_add_gtest(ffk_checkpoint_tests
  SOURCES expected_ffn.cpp files.cpp folder_test.cpp gguf_file.cpp gguf_layer_test.cpp
          gguf_test.cpp layer_test.cpp quantized_test.cpp reader_test.cpp writer_test.cpp
  LIBRARIES ffk::checkpoint ffk_test_support)
