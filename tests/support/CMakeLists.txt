# What tests share: seeded data, guarded buffers, the fixture, and the one float64 reference of the
# tests, which shares no arithmetic with the library or with reference/. It reaches the library
# through the public header alone, and links to none: the executable chooses which.
add_library(ffk_test_support STATIC
  block_format.cpp buffer.cpp call.cpp case.cpp compare.cpp device.cpp exact_reference.cpp
  fixture.cpp matrix.cpp mixture.cpp number.cpp operation.cpp packed_weights.cpp parallel.cpp
  placed_matrix.cpp random.cpp reference.cpp routed_reference.cpp standalone.cpp stored.cpp
  text.cpp)
ffk_configure_test_target(ffk_test_support)
ffk_reuse_test_headers(ffk_test_support)
target_include_directories(ffk_test_support PUBLIC ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(ffk_test_support PUBLIC GTest::gtest Threads::Threads)

# These touch every weight. No fused multiply-add may change a bit of the exact reference.
set_source_files_properties(
  block_format.cpp exact_reference.cpp matrix.cpp number.cpp random.cpp reference.cpp
  PROPERTIES COMPILE_OPTIONS "-O2;-fopenmp-simd;-ffp-contract=off" SKIP_PRECOMPILE_HEADERS ON)

target_sources(ffk_tests PRIVATE reference_test.cpp)
