# The Python package, in lib/farside/python/. It is left out unless Python's headers are found.
find_program(FARSIDE_PYTHON python3 DOC "Python 3.11 or later, for the Python package")
if(FARSIDE_PYTHON AND NOT CMAKE_CROSSCOMPILING)
  execute_process(COMMAND ${FARSIDE_PYTHON} -c
    "import sys, sysconfig; sys.version_info >= (3, 11) and print(sysconfig.get_path('include'))"
    OUTPUT_VARIABLE headers OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
endif()
if(NOT headers OR NOT EXISTS ${headers}/Python.h)
  message(STATUS "No headers of Python 3.11 or later: the Python package is left out")
  return()
endif()

set(package lib/farside/python/farside)
file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(farside_python MODULE ${sources})
target_include_directories(farside_python SYSTEM PRIVATE ${headers})
target_link_libraries(farside_python PRIVATE farside_source farside)
# A wheel has the library in the package's own lib/.
set_target_properties(farside_python PROPERTIES PREFIX "" OUTPUT_NAME _native SUFFIX .abi3.so
  C_VISIBILITY_PRESET hidden LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${package}
  BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH "$ORIGIN/lib;$ORIGIN/../../..")

file(GLOB files CONFIGURE_DEPENDS farside/*.py farside/*.pyi farside/py.typed)
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/${package})
foreach(file ${files})
  get_filename_component(name ${file} NAME)
  file(CREATE_LINK ${file} ${PROJECT_BINARY_DIR}/${package}/${name} SYMBOLIC)
endforeach()

install(TARGETS farside_python LIBRARY DESTINATION ${package})
install(FILES ${files} DESTINATION ${package})
install(CODE "set(python \"${FARSIDE_PYTHON}\")")
install(SCRIPT ${PROJECT_SOURCE_DIR}/cmake/python_path.cmake)
