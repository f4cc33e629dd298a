# cpack: a binary archive, a Debian package, and the source archive.
set(CPACK_PACKAGE_NAME farside)
set(CPACK_PACKAGE_VENDOR ${PROJECT_NAME})
set(CPACK_GENERATOR TGZ)
set(CPACK_PROJECT_CONFIG_FILE ${CMAKE_CURRENT_LIST_DIR}/package_layout.cmake)
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_FARSIDE_SOURCE_DIR ${PROJECT_SOURCE_DIR})
set(CPACK_FARSIDE_BINARY_DIR ${PROJECT_BINARY_DIR})

set(CPACK_PACKAGE_CONTACT "unspecified" CACHE STRING "The Maintainer of the Debian package")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION devel)
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION
  "Lets processes read, write and atomically update each other's memory without
the other side's help. It is installed in /opt/farside.")
# Only libc is needed. The rest is loaded on demand, which dpkg-shlibdeps could not tell.
execute_process(COMMAND getconf GNU_LIBC_VERSION OUTPUT_VARIABLE libc ERROR_QUIET)
string(REGEX MATCH "[0-9]+\\.[0-9]+" libc "${libc}")
set(CPACK_DEBIAN_PACKAGE_DEPENDS "libc6 (>= ${libc})")
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "gcc | c-compiler, libc6-dev, libhwloc15, libdw1")
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "libfabric1, libucx0, libpmix2, openmpi-bin | mpich")
farside_pkg_config(debian/pkgconfig ../../../opt/farside)

set(CPACK_SOURCE_GENERATOR TGZ)
set(CPACK_SOURCE_PACKAGE_FILE_NAME farside-${PROJECT_VERSION})
set(CPACK_SOURCE_INSTALLED_DIRECTORIES "")
include(CPack)
