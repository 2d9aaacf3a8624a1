target_sources(ffk_tests PRIVATE weights_test.cpp)
