# lib/farside/nvshmem is what NVSHMEM_HOME names: a folder of links with the shape of NVSHMEM's own
# install. No compiler or loader looks there by itself, so it never hides a real NVSHMEM.
set(home ${PROJECT_BINARY_DIR}/lib/farside/nvshmem)
file(MAKE_DIRECTORY ${home}/include ${home}/lib)
foreach(header farside farside.h farside_device.h farside/nvshmem/nvshmem.h
               farside/nvshmem/nvshmemx.h farside/nvshmem/nvshmem_host.h)
  get_filename_component(name ${header} NAME)
  file(CREATE_LINK ../../../../include/${header} ${home}/include/${name} SYMBOLIC)
endforeach()

# As in NVSHMEM, -lnvshmem is static and -lnvshmem_host is shared. All device code is in the headers.
set(shared libfarside.so.${PROJECT_VERSION_MAJOR})
file(CREATE_LINK ../../../libfarside.a ${home}/lib/libnvshmem.a SYMBOLIC)
file(CREATE_LINK ../../../${shared} ${home}/lib/libnvshmem_host.so SYMBOLIC)
# nvlink refuses an archive that has no object at all.
file(GENERATE OUTPUT ${PROJECT_BINARY_DIR}/nothing.c CONTENT "typedef int nothing;\n")
add_library(farside_nvshmem_device STATIC ${PROJECT_BINARY_DIR}/nothing.c)
set_target_properties(farside_nvshmem_device PROPERTIES
  OUTPUT_NAME nvshmem_device ARCHIVE_OUTPUT_DIRECTORY ${home}/lib)
add_dependencies(farside_static farside_nvshmem_device)

# With this folder on its library path, a program finds the library and the modules.
file(CREATE_LINK ../../../${shared} ${home}/lib/${shared} SYMBOLIC)
file(MAKE_DIRECTORY ${home}/lib/farside)
foreach(module cuda_hook inspect ofi tcp ucx)
  if(TARGET farside_${module})
    file(CREATE_LINK ../../../${module}.so ${home}/lib/farside/${module}.so SYMBOLIC)
  endif()
endforeach()

configure_file(cmake/NVSHMEMConfig.cmake ${home}/lib/cmake/nvshmem/NVSHMEMConfig.cmake COPYONLY)
install(DIRECTORY ${home} DESTINATION lib/farside)
