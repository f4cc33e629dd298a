# `compare` builds these with each library's own compiler. Here they meet the project's warnings.
if(BUILD_TESTING)
  add_library(bench_rows OBJECT core_rows.c limit_rows.c scaling.c scaling_node.c shmem_rows.c
    updates.c)
  target_link_libraries(bench_rows PRIVATE farside_source)
  if(FARSIDE_MPIS)
    list(GET FARSIDE_MPIS 0 mpi)
    add_library(bench_mpi_rows OBJECT mpi_rows.c)
    target_link_libraries(bench_mpi_rows PRIVATE farside_source mpi_${mpi})
  endif()
endif()
