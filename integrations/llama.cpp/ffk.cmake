# Builds ffk into the CUDA back end of an unedited llama.cpp. See docs/llama.cpp.md.
#
#     cmake -B build -DGGML_CUDA=ON -DCMAKE_PROJECT_INCLUDE=/path/to/this/ffk.cmake

# CMake reads this file after every project(), ggml's and ffk's own included.
include_guard(GLOBAL)

if(CMAKE_VERSION VERSION_LESS 3.24)
  message(FATAL_ERROR "ffk: this is CMake ${CMAKE_VERSION}, and ffk needs 3.24 or later.")
endif()
include(${CMAKE_CURRENT_LIST_DIR}/glue.cmake)

# Stops unless the file has the text exactly `count` times.
function(ffk_llama_expect file count text)
  set(found 0)
  if(EXISTS ${file})
    file(READ ${file} source)
    string(REPLACE "${text}" "" without "${source}")
    string(LENGTH "${source}" with_length)
    string(LENGTH "${without}" without_length)
    string(LENGTH "${text}" text_length)
    math(EXPR found "(${with_length} - ${without_length}) / ${text_length}")
  endif()
  if(NOT found EQUAL count)
    message(FATAL_ERROR "ffk: a hook has moved in this llama.cpp. ${file} has '${text}' ${found} "
      "times, not ${count}. Check out the tested commit, f5e6915c2, or build without ffk.cmake.")
  endif()
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${file})
endfunction()

function(ffk_llama_attach library)
  if(NOT TARGET ggml-cuda)
    message(FATAL_ERROR "ffk: it runs inside ggml's CUDA back end, so pass -DGGML_CUDA=ON.")
  endif()
  get_target_property(folder ggml-cuda SOURCE_DIR)
  set(file ${folder}/ggml-cuda.cu)
  # Every buffer and every back end must pass through a hook, or ggml could read packed bytes.
  ffk_llama_expect(${file} 1 "ggml_backend_buffer_init(")
  ffk_llama_expect(${file} 1 "new ggml_backend {")
  ffk_llama_expect(${file} 1 "ggml_backend_t ggml_backend_cuda_init(int device) {")
  ffk_llama_expect(${file} 1 "ggml_backend_reg_t ggml_backend_cuda_reg() {")
  # Carriers are dispatched as this operation, and must be run once before they are captured.
  ffk_llama_expect(${file} 1 "ggml_cuda_opt_step_sgd(ctx, dst);")
  ffk_llama_expect(${file} 1 "if (!graph->warmup_complete) {")
  # A change to a carrier must make ggml capture again.
  ffk_llama_expect(${file} 1 "memcpy(&prop.node, cgraph->nodes[i], sizeof(ggml_tensor));")

  # Unlike the linker's --wrap, this also serves static builds and GGML_BACKEND_DL.
  set_property(SOURCE ${file} TARGET_DIRECTORY ggml-cuda APPEND PROPERTY COMPILE_DEFINITIONS
    ggml_backend_cuda_reg=stock_ggml_backend_cuda_reg
    ggml_backend_cuda_init=stock_ggml_backend_cuda_init
    ggml_backend_init=stock_ggml_backend_init
    ggml_backend_buffer_init=hooked_ggml_backend_buffer_init
    ggml_cuda_opt_step_sgd=hooked_ggml_cuda_opt_step_sgd)

  ffk_llama_add_glue(ffk_llama ${library})
  target_sources(ggml-cuda PRIVATE
    ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/cuda_entry.cu $<TARGET_OBJECTS:ffk_llama>)
  target_link_libraries(ggml-cuda PRIVATE ${library})
endfunction()

# A function, so that ffk's options do not reach llama.cpp.
function(ffk_llama_start)
  if(ffk_ROOT)
    find_package(ffk 1.1 REQUIRED COMPONENTS cuda GLOBAL PATHS ${ffk_ROOT} NO_DEFAULT_PATH)
    cmake_language(DEFER DIRECTORY ${CMAKE_SOURCE_DIR} CALL ffk_llama_attach ffk::ffk)
    return()
  endif()
  set(FFK_BUILD_CHECKPOINT OFF)
  set(FFK_CUDA_ARCHITECTURES 90a-real CACHE STRING "GPU code to build")
  cmake_path(SET root NORMALIZE ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/../..)
  add_subdirectory(${root} ${CMAKE_BINARY_DIR}/ffk EXCLUDE_FROM_ALL)
  cmake_language(DEFER DIRECTORY ${CMAKE_SOURCE_DIR} CALL ffk_llama_attach ffk::ffk_static)
endfunction()

ffk_llama_start()
