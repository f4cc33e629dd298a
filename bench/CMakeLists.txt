# `compare` builds these with each library's own compiler. Here they meet the project's warnings.
if(BUILD_TESTING)
  add_library(bench_rows OBJECT core_rows.c limit_rows.c scaling.c shmem_rows.c)
  target_link_libraries(bench_rows PRIVATE farside_source)
endif()
