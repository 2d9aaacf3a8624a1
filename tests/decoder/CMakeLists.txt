# The comparison with transformers runs on request, under pytest.
if(NOT TARGET ffk_decoder)
  return()
endif()

ffk_add_gtest(ffk_decoder_tests
  SOURCES decoder_test.cpp tiny_llama.cpp tiny_llama_gguf.cpp
  LIBRARIES ffk_test_files)
add_dependencies(ffk_decoder_tests ffk_decoder)
