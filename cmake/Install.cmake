# Install rules, the CMake and pkg-config packages, and the archive. Nothing that is installed names
# its prefix, so the whole can be moved.

include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

# The target finds ffk's libraries beside itself, as in the build folder, or in the folders given.
function(ffk_find_libraries_in target)
  set_property(TARGET ${target} APPEND PROPERTY INSTALL_RPATH $ORIGIN ${ARGN})
  # To rewrite a path at install time, CMake pads it with empty entries. The loader reads those as
  # the current folder, which may be a model's.
  if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_SKIP_INSTALL_RPATH)
    set_target_properties(${target} PROPERTIES
      BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH_USE_LINK_PATH ON)
  endif()
endfunction()

set(libraries ffk ffk_static)
set(headers include/ffk/ffk.h)
set(modules ffk)
if(TARGET ffk_checkpoint)
  ffk_find_libraries_in(ffk_checkpoint)
  set_target_properties(ffk_checkpoint PROPERTIES EXPORT_NAME checkpoint)
  set_target_properties(ffk_checkpoint_static PROPERTIES EXPORT_NAME checkpoint_static)
  list(APPEND libraries ffk_checkpoint_static)
  if(NOT FFK_STATIC_JANSSON)
    list(APPEND libraries ffk_checkpoint)
  endif()
  list(APPEND headers include/ffk/checkpoint.h)
  list(APPEND modules ffk_checkpoint)
endif()

install(TARGETS ${libraries} EXPORT ffk INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(FILES ${headers} DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/ffk)
# The manual, with all that it links to in the same places as in the source tree.
install(FILES CHANGELOG.md LICENSE README.md TYPE DOC)
install(DIRECTORY docs examples include TYPE DOC)
install(FILES python/ffk/binding.py DESTINATION ${CMAKE_INSTALL_DOCDIR}/python/ffk)

if(TARGET ffk_cli)
  file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
  ffk_find_libraries_in(ffk_cli $ORIGIN/${bin_to_lib})
  install(TARGETS ffk_cli)
endif()

set(staged ${PROJECT_BINARY_DIR}/package)
set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/ffk)
configure_package_config_file(cmake/ffk-config.cmake.in ${staged}/ffk-config.cmake
  INSTALL_DESTINATION ${package_dir} NO_SET_AND_CHECK_MACRO NO_CHECK_REQUIRED_COMPONENTS_MACRO)
write_basic_package_version_file(${staged}/ffk-config-version.cmake COMPATIBILITY SameMajorVersion)
install(EXPORT ffk NAMESPACE ffk:: FILE ffk-targets.cmake DESTINATION ${package_dir})
install(FILES ${staged}/ffk-config.cmake ${staged}/ffk-config-version.cmake
  DESTINATION ${package_dir})

file(RELATIVE_PATH pc_to_include
  ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
list(JOIN FFK_SYSTEM_LIBRARIES " -l" pc_system_libraries)
foreach(module IN LISTS modules)
  configure_file(cmake/${module}.pc.in ${staged}/${module}.pc @ONLY)
  install(FILES ${staged}/${module}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endforeach()

# CPack's settings are global, so a parent project keeps its own.
if(PROJECT_IS_TOP_LEVEL)
  set(back_end cpu)
  if(FFK_WITH_CUDA)
    set(back_end cuda${CUDAToolkit_VERSION_MAJOR})
  endif()
  set(CPACK_GENERATOR TGZ)
  set(CPACK_SOURCE_GENERATOR "")
  set(CPACK_SYSTEM_NAME linux-${CMAKE_SYSTEM_PROCESSOR}-${back_end})
  include(CPack)
endif()
