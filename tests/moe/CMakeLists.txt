# What tests with experts share, built on tests/support and linked to no library, as that is.
add_library(ffk_test_experts STATIC fixture.cpp placed.cpp recipe.cpp)
ffk_configure_test_target(ffk_test_experts)
ffk_reuse_test_headers(ffk_test_experts)
target_link_libraries(ffk_test_experts PUBLIC ffk_test_support)

target_sources(ffk_tests PRIVATE
  batch_test.cpp edge_case_test.cpp ids_test.cpp layer_test.cpp packed_test.cpp reference_test.cpp
  refusal_test.cpp route_test.cpp storage_test.cpp)
if(FFK_WITH_CUDA)
  target_sources(ffk_tests PRIVATE ordering_test.cpp)
endif()
target_link_libraries(ffk_tests PRIVATE ffk_test_experts)
