# How objects become the shared and the static libraries. Both export the public API alone.

# What a program that links a static library needs besides. Since glibc 2.34 all but m are in libc.
set(FFK_SYSTEM_LIBRARIES m pthread dl rt)

# A shared library that exports ffk_ symbols alone, whatever is linked into it.
function(ffk_configure_library target)
  set_target_properties(${target} PROPERTIES
    VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR} LINKER_LANGUAGE C)
  target_link_options(${target} PRIVATE
    LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/exports.map)
endfunction()

# ffk_add_static_library(<target> NAME <name> OBJECTS_OF <target> [EMBED <archive>...])
#
# An archive of plain objects would show every inner name to the program's linker, and the CUDA
# runtime's too. So this one holds a single object, in which all but the public names are local.
function(ffk_add_static_library target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "NAME;OBJECTS_OF" "EMBED")
  # objcopy cannot edit the intermediate code of link-time optimisation.
  set_target_properties(${arg_OBJECTS_OF} PROPERTIES INTERPROCEDURAL_OPTIMIZATION OFF)
  if(CMAKE_C_FLAGS MATCHES "-flto")
    target_compile_options(${arg_OBJECTS_OF} PRIVATE $<$<COMPILE_LANGUAGE:C>:-fno-lto>)
  endif()

  set(parts $<TARGET_OBJECTS:${arg_OBJECTS_OF}>)
  set(object ${CMAKE_CURRENT_BINARY_DIR}/CMakeFiles/${arg_NAME}-$<CONFIG>.o)
  # Without its section groups, the object keeps its own copy of each inline function. Otherwise
  # the linker could drop that for the program's copy, which a local name cannot reach.
  add_custom_command(OUTPUT ${object}
    COMMAND ${CMAKE_LINKER} -r -o ${object} ${parts} ${arg_EMBED}
    COMMAND ${CMAKE_OBJCOPY} --remove-section=.group --localize-hidden
            --wildcard --keep-global-symbol=ffk_* ${object}
    DEPENDS ${arg_OBJECTS_OF} ${parts}
    COMMENT "Hiding the inner names of lib${arg_NAME}.a"
    COMMAND_EXPAND_LISTS VERBATIM)
  add_library(${target} STATIC ${object})
  set_target_properties(${target} PROPERTIES OUTPUT_NAME ${arg_NAME} LINKER_LANGUAGE C)
endfunction()
