if(NOT TARGET ffk_checkpoint)
  message(STATUS "ffk: the program needs libffk_checkpoint, so it is left out")
  return()
endif()

if(FFK_STATIC_JANSSON)
  set(jansson ${FFK_JANSSON_ARCHIVE})
else()
  set(jansson ${FFK_JANSSON_LIBRARY})
endif()

add_executable(ffk_cli
  info.c inspect.c main.c options.c paths.c run.c run_output.c run_source.c
  session.c terminal.c tune.c
  quantize/blocks.c quantize/command.c quantize/convert.c quantize/gguf.c
  quantize/gguf_keys.c quantize/gguf_rope.c quantize/modules.c quantize/rounding.c
  quantize/safetensors.c quantize/scheme.c quantize/shards.c quantize/side_files.c
  quantize/smoothing.c quantize/staging.c quantize/translate.c)
ffk_configure_target(ffk_cli)
set_target_properties(ffk_cli PROPERTIES OUTPUT_NAME ffk)
target_include_directories(ffk_cli PRIVATE ${PROJECT_SOURCE_DIR})
target_include_directories(ffk_cli SYSTEM PRIVATE ${FFK_JANSSON_INCLUDE_DIR})
target_link_libraries(ffk_cli PRIVATE ffk::ffk ffk::checkpoint ffk_arguments ffk_bench
  ffk_reference ${jansson} m)
