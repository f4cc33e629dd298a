# What the Debian package has under /usr. Names that Open MPI has too end in .farside, as Debian's
# MPIs end theirs in .openmpi and .mpich.
get_filename_component(usr ${CMAKE_INSTALL_PREFIX}/../../usr ABSOLUTE)

function(link_to file link)
  get_filename_component(folder ${usr}/${link} DIRECTORY)
  file(MAKE_DIRECTORY ${folder})
  file(RELATIVE_PATH target ${folder} ${CMAKE_INSTALL_PREFIX}/${file})
  file(CREATE_LINK ${target} ${usr}/${link} SYMBOLIC)
endfunction()

link_to(bin/farside bin/farside)
foreach(tool oshcc oshc++ oshrun)
  link_to(bin/${tool} bin/${tool}.farside)
  link_to(share/man/man1/${tool}.1 share/man/man1/${tool}.farside.1)
endforeach()
file(GLOB pages RELATIVE ${CPACK_FARSIDE_BINARY_DIR} ${CPACK_FARSIDE_BINARY_DIR}/share/man/*/far*)
foreach(file ${pages} share/doc/farside)
  link_to(${file} ${file})
endforeach()
file(COPY ${CPACK_FARSIDE_BINARY_DIR}/debian/pkgconfig DESTINATION ${usr}/share NO_SOURCE_PERMISSIONS)
