ffk_add_gtest(ffk_host_tests SOURCES host_test.cpp LIBRARIES ffk_objects)
