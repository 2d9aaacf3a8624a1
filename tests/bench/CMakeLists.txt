if(TARGET ffk_bench)
  ffk_add_gtest(ffk_bench_tests SOURCES command_test.cpp reference_test.cpp LIBRARIES ffk_bench)
endif()
