target_sources(ffk_tests PRIVATE host_memory_test.cpp promise_test.cpp)
