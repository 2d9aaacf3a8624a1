option(FFK_STATIC_JANSSON "Link libjansson.a, and make libffk_checkpoint a static library" OFF)

# Distributions compile libjansson.a for programs, not with -fPIC, so no shared library can hold it.
if(FFK_STATIC_JANSSON)
  find_library(FFK_JANSSON_ARCHIVE libjansson.a)
  set(jansson ${FFK_JANSSON_ARCHIVE})
  add_library(ffk_checkpoint STATIC)
else()
  find_library(FFK_JANSSON_LIBRARY jansson)
  set(jansson ${FFK_JANSSON_LIBRARY})
  add_library(ffk_checkpoint SHARED)
endif()
find_path(FFK_JANSSON_INCLUDE_DIR jansson.h)
if(NOT jansson OR NOT FFK_JANSSON_INCLUDE_DIR)
  message(FATAL_ERROR "ffk: Jansson was not found. Install it (libjansson-dev on Debian and "
                      "Ubuntu), or pass -DFFK_BUILD_CHECKPOINT=OFF -DFFK_BUILD_PROGRAMS=OFF.")
endif()

add_library(ffk::checkpoint ALIAS ffk_checkpoint)
target_sources(ffk_checkpoint PRIVATE
  bind.c config.c dtype.c file.c gguf.c gguf_keys.c gguf_split.c gguf_writer.c json.c layer.c
  layer_table.c load.c open.c output.c pattern.c piece.c refuse.c routing.c safetensors.c scheme.c
  selection.c settings.c shard.c table.c tensors.c weight.c writer.c)
ffk_configure_target(ffk_checkpoint)
ffk_configure_library(ffk_checkpoint)
target_include_directories(ffk_checkpoint PRIVATE ${PROJECT_SOURCE_DIR})
target_include_directories(ffk_checkpoint SYSTEM PRIVATE ${FFK_JANSSON_INCLUDE_DIR})
target_link_libraries(ffk_checkpoint PUBLIC ffk::ffk PRIVATE ${jansson} m)
