# Finds nvcc and sets FFK_WITH_CUDA, and with it FFK_CUDA_RUNTIME to the static runtime's file.

set(FFK_WITH_CUDA OFF)
if(FFK_CUDA)
  include(CheckLanguage)
  check_language(CUDA)
  if(CMAKE_CUDA_COMPILER)
    set(FFK_WITH_CUDA ON)
  endif()
endif()

if(NOT FFK_WITH_CUDA)
  if(FFK_CUDA)
    message(STATUS "ffk: nvcc was not found, so this build is CPU only")
  else()
    message(STATUS "ffk: FFK_CUDA is off, so this build is CPU only")
  endif()
  return()
endif()

set(FFK_CUDA_ARCHITECTURES auto CACHE STRING
    "GPU code to build: auto for this machine's cards, all, or a list as in CUDA_ARCHITECTURES")
include(${CMAKE_CURRENT_LIST_DIR}/Architectures.cmake)
ffk_resolve_architectures("${FFK_CUDA_ARCHITECTURES}" CMAKE_CUDA_ARCHITECTURES)
set(CMAKE_CUDA_RUNTIME_LIBRARY None)
enable_language(CUDA)
find_package(CUDAToolkit REQUIRED)
if(CUDAToolkit_VERSION VERSION_LESS 12.9)
  message(FATAL_ERROR "ffk: ${CMAKE_CUDA_COMPILER} is CUDA ${CUDAToolkit_VERSION}, and ffk needs "
                      "12.9 or later. Name another with -DCMAKE_CUDA_COMPILER, or pass -DFFK_CUDA=OFF.")
endif()
set(FFK_CUDA_RUNTIME $<TARGET_FILE:CUDA::cudart_static>)
message(STATUS "ffk: CUDA ${CUDAToolkit_VERSION}, for ${CMAKE_CUDA_ARCHITECTURES}")
