# Tests that reach inside the library, and so link its objects.
ffk_add_gtest(ffk_host_tests SOURCES host_test.cpp cards_test.cpp LIBRARIES ffk_objects)

ffk_add_test_folders()
