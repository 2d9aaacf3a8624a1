option(FFK_FUZZ "Build the fuzzers, which need Clang and FFK_SANITIZE=address,undefined" OFF)
if(NOT FFK_FUZZ)
  return()
endif()
if(NOT CMAKE_C_COMPILER_ID STREQUAL Clang OR NOT FFK_SANITIZE MATCHES address
   OR NOT TARGET ffk_checkpoint)
  message(FATAL_ERROR "ffk: FFK_FUZZ needs Clang, ASan and libffk_checkpoint. Use the preset "
                      "'sanitize'.")
endif()

# Coverage of the kernels would only slow them. Other programs find its hooks in ASan's runtime.
file(GLOB_RECURSE host_sources ${PROJECT_SOURCE_DIR}/host/*.c ${PROJECT_SOURCE_DIR}/checkpoint/*.c)
set_property(SOURCE ${host_sources} TARGET_DIRECTORY ffk_objects ffk_checkpoint
  APPEND PROPERTY COMPILE_OPTIONS -fsanitize=fuzzer-no-link)

add_library(ffk_fuzz_driver OBJECT driver.cpp)
add_library(ffk_fuzz_checkpoints OBJECT exercise.cpp samples.cpp)
foreach(shared IN ITEMS ffk_fuzz_driver ffk_fuzz_checkpoints)
  ffk_configure_test_target(${shared})
  target_link_libraries(${shared} PUBLIC ffk_test_support)
endforeach()
target_link_libraries(ffk_fuzz_checkpoints PUBLIC ffk_test_files)
add_custom_target(ffk_fuzzers)

# ffk_add_fuzzer(<name> <runs> <library>...) builds <name>.cpp, and tests it for that many inputs.
function(ffk_add_fuzzer name runs)
  set(target ffk_fuzz_${name})
  add_executable(${target} ${name}.cpp)
  ffk_configure_test_target(${target})
  target_link_libraries(${target} PRIVATE ffk_fuzz_driver ${ARGN})
  target_link_options(${target} PRIVATE -fsanitize=fuzzer)
  add_dependencies(ffk_fuzzers ${target})
  add_test(NAME Fuzz.${name} COMMAND ${target} -seed=1 -runs=${runs} -timeout=20)
  set_tests_properties(Fuzz.${name} PROPERTIES LABELS fuzz)
endfunction()

ffk_add_fuzzer(safetensors 5000 ffk_fuzz_checkpoints)
ffk_add_fuzzer(gguf 5000 ffk_fuzz_checkpoints)
ffk_add_fuzzer(config 5000 ffk_fuzz_checkpoints)
ffk_add_fuzzer(tuning 5000 ffk_objects)
target_sources(ffk_fuzz_tuning PRIVATE ../host/tune/simulated.cpp)
