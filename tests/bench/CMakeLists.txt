if(TARGET ffk_bench)
  ffk_add_gtest(ffk_bench_tests LIBRARIES ffk_bench
    SOURCES command.cpp command_test.cpp experts_test.cpp records_test.cpp reference_test.cpp
    routed_test.cpp)
endif()
