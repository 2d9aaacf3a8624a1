# The native part of the Python package: the libraries, the program and PyTorch's operators.
# scikit-build-core runs this; see ../pyproject.toml.
cmake_minimum_required(VERSION 3.24)
project(ffk_python LANGUAGES C CXX)

set(FFK_PREFIX "" CACHE PATH "Package the ffk that is installed here, and do not build it")

# Everything finds libffk in the package, wherever that is installed.
set(CMAKE_BUILD_WITH_INSTALL_RPATH ON)
set(CMAKE_INSTALL_RPATH $ORIGIN $ORIGIN/../lib)

if(FFK_PREFIX)
  find_package(ffk REQUIRED CONFIG PATHS ${FFK_PREFIX} NO_DEFAULT_PATH)
  set(program ${FFK_PREFIX}/bin/ffk)
else()
  set(ENV{PATH} "$ENV{PATH}:/usr/local/cuda/bin") # The CUDA toolkit does not add itself.
  set(FFK_BUILD_PROGRAMS ON CACHE BOOL "")
  add_subdirectory(.. ffk EXCLUDE_FROM_ALL)
  add_custom_target(ffk_program ALL)
  add_dependencies(ffk_program ffk_cli)
  set(program $<TARGET_FILE:ffk_cli>)
endif()

# Only headers and one library are needed. Torch's own CMake package would also set up its CUDA.
find_package(Python REQUIRED COMPONENTS Interpreter)
execute_process(
  COMMAND ${Python_EXECUTABLE} -c
          "import importlib.util as u, sys; print(u.find_spec('torch').submodule_search_locations[0], sys.prefix, sep=';')"
  OUTPUT_VARIABLE torch_folders OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
find_path(torch_headers torch/csrc/stable/c/shim.h
  PATHS ${torch_folders} PATH_SUFFIXES include NO_DEFAULT_PATH NO_CACHE)
find_library(torch_library torch_cpu
  PATHS ${torch_folders} PATH_SUFFIXES lib NO_DEFAULT_PATH NO_CACHE)
if(NOT torch_headers OR NOT torch_library)
  message(FATAL_ERROR "ffk: ${Python_EXECUTABLE} has no PyTorch of version 2.10 or later")
endif()

include(../cmake/Compiler.cmake)
add_library(ffk_torch MODULE ops/conversions.cpp ops/device.cpp ops/eight_bit.cpp ops/layers.cpp
  ops/matrices.cpp ops/op_cache.cpp ops/tensors.cpp)
ffk_configure_target(ffk_torch)
set_target_properties(ffk_torch PROPERTIES CXX_VISIBILITY_PRESET hidden CXX_SCAN_FOR_MODULES OFF)
# With this the headers offer only what PyTorch 2.10 has, and every later version keeps.
target_compile_definitions(ffk_torch PRIVATE TORCH_TARGET_VERSION=0x020a000000000000)
target_include_directories(ffk_torch SYSTEM PRIVATE ${torch_headers})
target_link_libraries(ffk_torch PRIVATE ffk::ffk ${torch_library} ${CMAKE_DL_LIBS})

install(TARGETS ffk_torch DESTINATION ffk/lib)
# A wheel holds no links, so each library goes in once, under the name that others ask for.
foreach(library IN ITEMS ffk::ffk ffk::checkpoint)
  install(PROGRAMS $<TARGET_FILE:${library}> DESTINATION ffk/lib
    RENAME $<TARGET_SONAME_FILE_NAME:${library}>)
endforeach()
install(PROGRAMS ${program} DESTINATION ffk/bin)
install(PROGRAMS launcher.py DESTINATION ${SKBUILD_SCRIPTS_DIR} RENAME ffk)
