# Run by the install. Where a Python searches a folder under the prefix, farside.pth in that folder
# leads it to the package.
get_filename_component(prefix "${CMAKE_INSTALL_PREFIX}/" ABSOLUTE)
set(find_folder [[
import site, sys
folders = [*site.getsitepackages(), site.getusersitepackages()]
if sys.version_info >= (3, 11):
    print(next((folder for folder in folders if folder.startswith(sys.argv[1] + "/lib")), ""))
]])
set(folders)
foreach(program "${python}" "${prefix}/bin/python3" /usr/bin/python3)
  execute_process(COMMAND "${program}" -c "${find_folder}" "${prefix}"
    OUTPUT_VARIABLE folder OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  list(APPEND folders ${folder})
endforeach()
if(NOT folders)
  message(STATUS "For Python, add to PYTHONPATH: ${prefix}/lib/farside/python")
endif()
list(REMOVE_DUPLICATES folders)
foreach(folder ${folders})
  file(RELATIVE_PATH path "${folder}" "${prefix}/lib/farside/python")
  set(file "$ENV{DESTDIR}${folder}/farside.pth")
  message(STATUS "Installing: ${file}")
  file(WRITE "${file}" "${path}\n")
  execute_process(COMMAND chmod 644 "${file}")
  list(APPEND CMAKE_INSTALL_MANIFEST_FILES "${folder}/farside.pth")
endforeach()
