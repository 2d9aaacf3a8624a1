# What the back ends compute. Each test runs on every back end that has the kernel.
target_sources(ffk_tests PRIVATE
  batch_test.cpp block_format_test.cpp dequantize_test.cpp edge_case_test.cpp
  eight_bit_test.cpp grouped_format_test.cpp int8_gemv_test.cpp layer_test.cpp
  normalize_test.cpp packed_test.cpp quantize_test.cpp
  quantized_input_test.cpp shape_test.cpp variants_test.cpp)
