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
  open.c refuse.c table.c tensors.c
  files/dtype.c files/file.c files/folder.c files/gguf.c files/gguf_keys.c files/gguf_split.c
  files/gguf_writer.c files/index.c files/json.c files/output.c files/safetensors.c files/writer.c
  load/load.c load/selection.c load/shard.c
  model/adapter.c model/config.c model/families.c model/family.c model/layer.c model/names.c
  model/obstacles.c model/routing.c model/search.c model/settings.c model/strays.c
  schemes/compressed.c schemes/foreign.c schemes/fp8.c schemes/modelopt.c schemes/pattern.c
  schemes/quark.c schemes/qweight.c schemes/scheme.c
  weights/bind.c weights/by_name.c weights/companions.c weights/input.c weights/piece.c
  weights/planes.c weights/split_blocks.c weights/weight.c)
ffk_configure_target(ffk_checkpoint)
ffk_configure_library(ffk_checkpoint)
target_include_directories(ffk_checkpoint PRIVATE ${PROJECT_SOURCE_DIR})
target_include_directories(ffk_checkpoint SYSTEM PRIVATE ${FFK_JANSSON_INCLUDE_DIR})
target_link_libraries(ffk_checkpoint PUBLIC ffk::ffk PRIVATE ${jansson} m)
