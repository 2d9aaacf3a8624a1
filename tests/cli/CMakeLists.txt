# The comparisons with PyTorch in torch/ run under pytest: make test-torch.
if(NOT TARGET ffk_cli)
  return()
endif()

ffk_add_gtest(ffk_cli_tests
  SOURCES fallback_test.cpp files_test.cpp gguf_test.cpp inspect_test.cpp program.cpp
          quantize_test.cpp readers_test.cpp run_test.cpp
  LIBRARIES ffk_test_files)
if(NOT FFK_SANITIZE) # A sanitizer takes memory of its own.
  target_sources(ffk_cli_tests PRIVATE memory_test.cpp)
endif()
add_dependencies(ffk_cli_tests ffk_cli)
