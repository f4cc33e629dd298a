# What the Debian package has under /usr. Names that Open MPI has too end in .farside, as Debian's
# MPIs end theirs in .openmpi and .mpich.
if(NOT CPACK_TEMPORARY_DIRECTORY)
  message(FATAL_ERROR "cpack has not said where it gathers the package's files")
endif()
# CMAKE_INSTALL_PREFIX would be the machine's own here, not the package's.
set(prefix ${CPACK_TEMPORARY_DIRECTORY}${CPACK_PACKAGING_INSTALL_PREFIX})
set(usr ${CPACK_TEMPORARY_DIRECTORY}/usr)

function(link_to file link)
  get_filename_component(folder ${usr}/${link} DIRECTORY)
  file(MAKE_DIRECTORY ${folder})
  file(RELATIVE_PATH target ${folder} ${prefix}/${file})
  file(CREATE_LINK ${target} ${usr}/${link} SYMBOLIC)
endfunction()

link_to(bin/farside bin/farside)
foreach(tool oshcc oshc++ oshfort oshrun)
  link_to(bin/${tool} bin/${tool}.farside)
  if(EXISTS ${CPACK_FARSIDE_BINARY_DIR}/share/man/man1/${tool}.1)
    link_to(share/man/man1/${tool}.1 share/man/man1/${tool}.farside.1)
  endif()
endforeach()
file(GLOB pages RELATIVE ${CPACK_FARSIDE_BINARY_DIR} ${CPACK_FARSIDE_BINARY_DIR}/share/man/*/far*)
foreach(page ${pages})
  link_to(${page} ${page})
endforeach()
file(COPY ${CPACK_FARSIDE_BINARY_DIR}/debian/pkgconfig DESTINATION ${usr}/share)
