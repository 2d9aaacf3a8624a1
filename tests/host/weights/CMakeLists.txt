target_sources(ffk_tests PRIVATE pack_test.cpp weights_test.cpp)
