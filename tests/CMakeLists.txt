set(FFK_GOOGLETEST_SOURCE "" CACHE PATH "GoogleTest's sources, for a target with none installed")
if(FFK_GOOGLETEST_SOURCE)
  add_subdirectory(${FFK_GOOGLETEST_SOURCE} googletest EXCLUDE_FROM_ALL)
  foreach(library IN ITEMS gtest gtest_main gmock)
    if(NOT TARGET GTest::${library})
      add_library(GTest::${library} ALIAS ${library})
    endif()
  endforeach()
else()
  find_package(GTest REQUIRED)
endif()
include(GoogleTest)

# ffk_add_gtest(<target> [OWN_MAIN] SOURCES <file>... [LIBRARIES <library>...])
#
# Builds a GoogleTest executable and registers each of its tests with CTest. A test's name chooses
# its label, so that --gtest_filter selects the same sets where there is no CTest:
#
#     the name holds    label    for
#     Quick             quick    each kernel once, small and ragged: sanitizers and emulators
#     Large             large    gigabytes of memory or many seconds: run on request
#     neither           none     everything else
function(ffk_add_gtest target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "OWN_MAIN" "" "SOURCES;LIBRARIES")
  add_executable(${target} ${arg_SOURCES})
  ffk_configure_test_target(${target})
  ffk_reuse_test_headers(${target})
  target_link_libraries(${target} PRIVATE ${arg_LIBRARIES} GTest::gmock GTest::gtest)
  if(NOT arg_OWN_MAIN)
    target_link_libraries(${target} PRIVATE GTest::gtest_main)
  endif()

  set(discovery DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 120 NO_PRETTY_VALUES)
  gtest_discover_tests(${target} ${discovery} TEST_FILTER "*-*Quick*:*Large*")
  gtest_discover_tests(${target} ${discovery} TEST_FILTER "*Quick*" PROPERTIES LABELS quick)
  gtest_discover_tests(${target} ${discovery} TEST_FILTER "*Large*-*Quick*" PROPERTIES LABELS large)
endfunction()

# Test code spends its time in the library, so compiling it fast matters more than optimising it.
function(ffk_configure_test_target target)
  ffk_configure_target(${target})
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR})
  target_compile_options(${target} PRIVATE
    $<$<AND:$<COMPILE_LANG_AND_ID:CXX,GNU,Clang>,$<NOT:$<CONFIG:Debug>>>:-O1>)
  set_target_properties(${target} PROPERTIES CXX_SCAN_FOR_MODULES OFF)
endfunction()

# Half of a test's compilation goes to these headers. They can be reused only under the same flags,
# so programs get the -fPIC of libraries.
file(CONFIGURE OUTPUT empty.cpp CONTENT "")
add_library(ffk_test_headers OBJECT ${CMAKE_CURRENT_BINARY_DIR}/empty.cpp)
ffk_configure_test_target(ffk_test_headers)
target_link_libraries(ffk_test_headers PRIVATE GTest::gmock GTest::gtest)
target_precompile_headers(ffk_test_headers PRIVATE
  <gmock/gmock.h> <algorithm> <cmath> <filesystem> <fstream> <functional> <random> <thread>)

function(ffk_reuse_test_headers target)
  target_compile_options(${target} PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-fPIC>)
  target_precompile_headers(${target} REUSE_FROM ffk_test_headers)
endfunction()

# Adds every folder below the calling one that has a CMakeLists.txt.
function(ffk_add_test_folders)
  file(GLOB folder_lists CONFIGURE_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/*/CMakeLists.txt)
  foreach(folder_list IN LISTS folder_lists)
    cmake_path(GET folder_list PARENT_PATH folder)
    add_subdirectory(${folder})
  endforeach()
endfunction()

# The tests that need only the public API. Each folder adds its own with target_sources().
ffk_add_gtest(ffk_tests LIBRARIES ffk_test_support ffk ${CMAKE_DL_LIBS})

ffk_add_test_folders()
