# The examples. Each checks its own result, and the tests run them.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/examples)
foreach(example ring stencil hash_table work_queue block_store)
  add_executable(${example} ${example}.c)
  target_compile_options(${example} PRIVATE -O3 -Wall -Wextra)
  target_link_libraries(${example} PRIVATE farside Threads::Threads m)
endforeach()
