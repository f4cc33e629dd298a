# The man pages, which are made from docs/, and the docs and examples themselves.
find_program(FARSIDE_LOWDOWN lowdown)
set(man ${PROJECT_BINARY_DIR}/share/man)
file(MAKE_DIRECTORY ${man}/man1 ${man}/man3 ${man}/man7)

# man_page(NAME SECTION SUMMARY HEADING SOURCE [HEADER])
function(man_page name section summary heading source)
  set(page ${man}/man${section}/${name}.${section})
  add_custom_command(OUTPUT ${page}
    COMMAND ${CMAKE_COMMAND} -DNAME=${name} -DSECTION=${section} "-DSUMMARY=${summary}"
            "-DHEADING=${heading}" -DSOURCE=${source} -DHEADER=${ARGN} -DVERSION=${PROJECT_VERSION}
            -DLOWDOWN=${FARSIDE_LOWDOWN} -DMARKDOWN=${PROJECT_BINARY_DIR}/man/${name}.md
            -DPAGE=${page} -P cmake/man_page.cmake
    WORKING_DIRECTORY ${PROJECT_SOURCE_DIR} DEPENDS cmake/man_page.cmake ${source} ${ARGN} VERBATIM)
  set_property(TARGET man_pages APPEND PROPERTY SOURCES ${page})
endfunction()

if(FARSIDE_LOWDOWN)
  add_custom_target(man_pages ALL)
  man_page(oshcc 1 "compile and link a program with Farside" "oshcc, oshc++ and oshfort" docs/tools.md)
  man_page(oshrun 1 "start the processes of a job" oshrun docs/tools.md)
  man_page(farside 1 "describe this machine, or serve an MPI program" farside docs/tools.md)
  man_page(farside.h 3 "one-sided communication" "Reference for farside.h"
    docs/reference.md include/farside.h)
  man_page(farside-settings 7 "Farside's environment variables" Settings docs/settings.md)

  man_page(shmem.fh 3 "OpenSHMEM for Fortran" Fortran docs/openshmem.md)

  set(page ${man}/man3/shmem_sum_to_all.3) # the last to be made
  add_custom_command(OUTPUT ${page}
    COMMAND ${CMAKE_COMMAND} -DCC=${CMAKE_C_COMPILER} -DNM=${CMAKE_NM} -DLIBRARY=$<TARGET_FILE:farside>
            -DVERSION=${PROJECT_VERSION} -DLOWDOWN=${FARSIDE_LOWDOWN} -DWORK=${PROJECT_BINARY_DIR}/man
            -DFOLDER=${man}/man3 -P cmake/shmem_pages.cmake
    WORKING_DIRECTORY ${PROJECT_SOURCE_DIR} VERBATIM
    DEPENDS cmake/shmem_pages.cmake cmake/man_page.cmake docs/calls.md include/farside/shmem_calls.h
            include/farside/shmem_types.h src/shmem/fortran.c)
  set_property(TARGET man_pages APPEND PROPERTY SOURCES ${page})

  foreach(wrapper oshc++ oshCC oshcxx oshfort)
    file(CREATE_LINK oshcc.1 ${man}/man1/${wrapper}.1 SYMBOLIC)
  endforeach()
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS include/farside.h)
  file(STRINGS include/farside.h declarations REGEX "^[a-z]")
  # A line that begins with a name and a parenthesis defines an inline helper, which is no call.
  list(FILTER declarations EXCLUDE REGEX "^(typedef|[a-z_]+\\()")
  string(REGEX MATCHALL "far_[a-z_]+\\(" calls "${declarations}")
  string(REPLACE "(" "" calls "${calls}")
  file(GLOB old_links ${man}/man3/far_*.3)
  if(old_links)
    file(REMOVE ${old_links})
  endif()
  foreach(call ${calls})
    file(CREATE_LINK farside.h.3 ${man}/man3/${call}.3 SYMBOLIC)
  endforeach()
  install(DIRECTORY ${man} DESTINATION share)
else()
  message(STATUS "No lowdown: the man pages are left out")
endif()

install(FILES README.md CHANGELOG.md CONTRIBUTING.md DESTINATION share/doc/farside)
install(DIRECTORY docs examples DESTINATION share/doc/farside PATTERN CMakeLists.txt EXCLUDE)
