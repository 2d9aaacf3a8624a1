# A project that uses ffk as any other would. It has one language, as the hardest case for linking.
cmake_minimum_required(VERSION 3.24)
project(consumer LANGUAGES ${LANGUAGE})

if(FROM_GIT)
  include(FetchContent)
  FetchContent_Declare(ffk GIT_REPOSITORY ${FROM_GIT} GIT_TAG main)
  FetchContent_MakeAvailable(ffk)
elseif(FROM_FOLDER)
  add_subdirectory(${FROM_FOLDER} ffk)
else()
  find_package(ffk ${WANTED_VERSION} REQUIRED COMPONENTS checkpoint ${WANTED_COMPONENT})
endif()

set(CMAKE_C_STANDARD 11)
set(CMAKE_CXX_STANDARD 11)
# Warnings in the headers count too.
set(CMAKE_NO_SYSTEM_FROM_IMPORTED ON)
add_compile_options(-Wall -Wextra -Wpedantic -Werror)

set(source $<IF:$<STREQUAL:${LANGUAGE},C>,consumer.c,consumer.cpp>)
add_executable(shared ${source})
target_link_libraries(shared PRIVATE ffk::ffk ffk::checkpoint)
add_executable(static ${source})
target_link_libraries(static PRIVATE ffk::ffk_static ffk::checkpoint_static)
