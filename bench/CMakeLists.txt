# `compare` builds these with each library's own compiler. Here they meet the project's warnings.
if(BUILD_TESTING)
  add_library(bench_rows OBJECT block_rows.c core_rows.c limit_rows.c scaling.c scaling_node.c
    shmem_rows.c updates.c)
  target_link_libraries(bench_rows PRIVATE farside_source)
  if(FARSIDE_MPIS)
    list(GET FARSIDE_MPIS 0 mpi)
    add_library(bench_mpi_rows OBJECT mpi_rows.c)
    target_link_libraries(bench_mpi_rows PRIVATE farside_source mpi_${mpi})
  endif()
endif()

# A static program looks for modules in ../lib/farside, which is where the mirror stands in for tcp.
if(BUILD_TESTING AND NOT CMAKE_CROSSCOMPILING AND NOT FARSIDE_SANITIZE)
  add_library(simulated_mirror MODULE simulated/mirror.c)
  target_link_libraries(simulated_mirror PRIVATE farside_source)
  set_target_properties(simulated_mirror PROPERTIES PREFIX "" OUTPUT_NAME tcp
    LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/lib/farside)
  add_executable(simulated_job simulated/launcher.c simulated/member.c
    ${PROJECT_SOURCE_DIR}/src/boot/pmi_wire.c ${PROJECT_SOURCE_DIR}/src/base/number.c)
  target_link_libraries(simulated_job PRIVATE farside_source farside_static)
  set_target_properties(simulated_job PROPERTIES
    RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/bin)
  add_dependencies(simulated_job simulated_mirror)
endif()
