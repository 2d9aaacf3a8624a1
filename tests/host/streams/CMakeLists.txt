target_sources(ffk_tests PRIVATE graph_test.cpp stream_test.cpp)
if(FFK_WITH_CUDA)
  target_sources(ffk_tests PRIVATE native_test.cpp)
endif()
