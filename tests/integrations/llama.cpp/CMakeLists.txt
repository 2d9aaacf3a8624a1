# A project of its own, which `run` configures with ffk.cmake as a user would.
cmake_minimum_required(VERSION 3.24)
project(ffk_llama_tests C CXX)

set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(BUILD_SHARED_LIBS ON)
add_subdirectory(${LLAMA_SOURCE}/ggml ggml EXCLUDE_FROM_ALL)

# All of the CUDA back end takes an hour to compile. These are the files that the hooks touch.
get_target_property(folder ggml-cuda SOURCE_DIR)
set_target_properties(ggml-cuda PROPERTIES SOURCES ${folder}/ggml-cuda.cu)

set(warnings -Wall -Wextra -Wno-missing-field-initializers)
# ffk.cmake makes its own target for the glue only after this file has been read.
cmake_language(DEFER CALL target_compile_options ffk_llama PRIVATE ${warnings} -Werror)

find_package(GTest REQUIRED)
add_executable(ffk_llama_tests
  calls.cpp fixture.cpp hooks_test.cpp match_test.cpp net.cpp stand_in.cpp weights_test.cpp)
set_target_properties(ffk_llama_tests PROPERTIES
  CXX_STANDARD 20 CXX_SCAN_FOR_MODULES OFF ENABLE_EXPORTS ON)
target_compile_options(ffk_llama_tests PRIVATE ${warnings})
target_include_directories(ffk_llama_tests PRIVATE ${PROJECT_SOURCE_DIR}/../../..)
target_link_libraries(ffk_llama_tests PRIVATE
  ffk_llama ggml-cpu GTest::gmock GTest::gtest_main ${CMAKE_DL_LIBS})
