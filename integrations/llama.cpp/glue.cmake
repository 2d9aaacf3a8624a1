# ffk_llama_add_glue(<target> <ffk's library>)
#
# The part of the integration that knows no CUDA, as objects. ggml's targets must exist.
function(ffk_llama_add_glue target library)
  set(sources carrier.cpp hooks.cpp match.cpp ops.cpp rewriter.cpp tensors.cpp weights.cpp)
  list(TRANSFORM sources PREPEND ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/)
  add_library(${target} OBJECT ${sources})
  get_target_property(ggml_sources ggml-base SOURCE_DIR)
  target_include_directories(${target} SYSTEM PUBLIC ${ggml_sources} ${ggml_sources}/../include)
  target_link_libraries(${target} PUBLIC ggml-base ${library})
  set_target_properties(${target} PROPERTIES
    CXX_STANDARD 20 CXX_STANDARD_REQUIRED ON CXX_SCAN_FOR_MODULES OFF
    CXX_VISIBILITY_PRESET hidden POSITION_INDEPENDENT_CODE ON)
endfunction()
