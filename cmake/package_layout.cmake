# Read by cpack once it knows which kind of package it is making.
if(NOT CPACK_INSTALL_CMAKE_PROJECTS)
  set(CPACK_INSTALLED_DIRECTORIES "")
  set(CPACK_INSTALL_SCRIPTS ${CMAKE_CURRENT_LIST_DIR}/package_source.cmake)
elseif(CPACK_GENERATOR STREQUAL DEB)
  # Debian's Open MPI owns oshcc, oshrun and their man pages under /usr.
  set(CPACK_PACKAGING_INSTALL_PREFIX /opt/farside)
  set(CPACK_INSTALL_SCRIPTS ${CMAKE_CURRENT_LIST_DIR}/package_links.cmake)
endif()
set(CPACK_PRE_BUILD_SCRIPTS ${CMAKE_CURRENT_LIST_DIR}/package_modes.cmake)
