# Language standards, warnings and symbol visibility, for every target of the project.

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
endfunction()

# A shared library that exports ffk_ symbols alone, whatever is linked into it.
function(ffk_configure_library target)
  set_target_properties(${target} PROPERTIES
    VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR} LINKER_LANGUAGE C)
  target_link_options(${target} PRIVATE
    LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/exports.map)
endfunction()
