# What other projects build with: the headers, the Farside:: targets, and files for pkg-config.
# No file holds the prefix, so an install can be moved.
include(CMakePackageConfigHelpers)

add_library(farside_as_shmem INTERFACE)
target_link_libraries(farside_as_shmem INTERFACE farside)

# The names that build files have for other OpenSHMEMs' tools and libraries.
function(farside_alias folder file)
  file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/${folder})
  foreach(alias ${ARGN})
    file(CREATE_LINK ${file} ${PROJECT_BINARY_DIR}/${folder}/${alias} SYMBOLIC)
    install(FILES ${PROJECT_BINARY_DIR}/${folder}/${alias} DESTINATION ${folder})
  endforeach()
endfunction()
farside_alias(bin oshc++ oshCC oshcxx)
farside_alias(lib libfarside.so liboshmem.so libsma.so)
farside_alias(lib libfarside.a liboshmem.a libsma.a)

# One name, whether the target is installed or is part of the user's build.
function(farside_publish kind target name)
  if(kind STREQUAL PROGRAM)
    add_executable(Farside::${name} ALIAS ${target})
  else()
    add_library(Farside::${name} ALIAS ${target})
  endif()
  set_target_properties(${target} PROPERTIES EXPORT_NAME ${name})
  install(TARGETS ${target} EXPORT FarsideTargets RUNTIME DESTINATION bin
    LIBRARY DESTINATION lib ARCHIVE DESTINATION lib INCLUDES DESTINATION include)
endfunction()
farside_publish(LIBRARY farside farside)
farside_publish(LIBRARY farside_as_shmem shmem)
farside_publish(LIBRARY farside_static static)
farside_publish(PROGRAM oshrun oshrun)
install(TARGETS oshcc oshc++ oshfort farside_command RUNTIME DESTINATION bin)
install(DIRECTORY include/ DESTINATION include)

write_basic_package_version_file(cmake/FarsideConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(EXPORT FarsideTargets NAMESPACE Farside:: DESTINATION lib/cmake/Farside)
install(FILES cmake/FarsideConfig.cmake ${PROJECT_BINARY_DIR}/cmake/FarsideConfigVersion.cmake
  DESTINATION lib/cmake/Farside)

# farside_pkg_config(FOLDER WAY_FROM_THERE_TO_THE_PREFIX)
function(farside_pkg_config folder to_prefix)
  set(libraries -lfarside)
  configure_file(cmake/farside.pc.in ${folder}/farside.pc @ONLY)
  set(libraries "-l:libfarside.a -pthread -ldl")
  configure_file(cmake/farside.pc.in ${folder}/farside-static.pc @ONLY)
endfunction()
farside_pkg_config(lib/pkgconfig ../..)
install(DIRECTORY ${PROJECT_BINARY_DIR}/lib/pkgconfig DESTINATION lib)
