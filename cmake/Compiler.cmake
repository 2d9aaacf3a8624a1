# Language standards, warnings, sanitizers and visibility, for every target of the project.

if(FFK_SANITIZE)
  set(sanitize -fsanitize=${FFK_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  # The C++ is all tests, and builds much faster without. TSan alone must see their atomics too.
  if(FFK_SANITIZE MATCHES thread)
    add_compile_options("$<$<COMPILE_LANGUAGE:C,CXX>:${sanitize}>")
  else()
    add_compile_options("$<$<COMPILE_LANGUAGE:C>:${sanitize}>")
  endif()
  string(APPEND CMAKE_EXE_LINKER_FLAGS " -fsanitize=${FFK_SANITIZE}")
  string(APPEND CMAKE_SHARED_LINKER_FLAGS " -fsanitize=${FFK_SANITIZE}")
endif()

function(ffk_configure_target target)
  set_target_properties(${target} PROPERTIES
    C_STANDARD 11 C_STANDARD_REQUIRED ON C_EXTENSIONS OFF
    CXX_STANDARD 20 CXX_STANDARD_REQUIRED ON
    CUDA_STANDARD 17 CUDA_STANDARD_REQUIRED ON
    C_VISIBILITY_PRESET hidden CUDA_VISIBILITY_PRESET hidden
    POSITION_INDEPENDENT_CODE ON)
  target_compile_definitions(${target} PRIVATE $<$<COMPILE_LANGUAGE:C>:_GNU_SOURCE>)
  set(c_warnings -Wall -Wextra -Wpedantic -Wshadow -Wconversion -Wstrict-prototypes
                 -Wmissing-prototypes -Wvla)
  # Sized structs are meant to be initialised in part.
  set(cxx_warnings -Wall -Wextra -Wno-missing-field-initializers)
  set(cuda_warnings -Xcompiler=-Wall,-Wextra,-Wno-missing-field-initializers)
  if(FFK_WERROR)
    list(APPEND c_warnings -Werror)
    list(APPEND cuda_warnings -Werror=all-warnings)
  endif()
  target_compile_options(${target} PRIVATE
    "$<$<COMPILE_LANG_AND_ID:C,GNU,Clang>:${c_warnings}>"
    "$<$<COMPILE_LANG_AND_ID:CXX,GNU,Clang>:${cxx_warnings}>"
    "$<$<COMPILE_LANGUAGE:CUDA>:${cuda_warnings}>")
  # A parent project that names no build type would get unoptimised CPU kernels.
  if(NOT CMAKE_C_FLAGS MATCHES "(^| )-O")
    target_compile_options(${target} PRIVATE $<$<AND:$<CONFIG:>,$<COMPILE_LANGUAGE:C>>:-O3>)
  endif()
endfunction()
