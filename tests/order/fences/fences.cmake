# The fences in the machine code of what was built.
add_library(inline_calls MODULE fences/inline_calls.c)
target_link_libraries(inline_calls PRIVATE farside)
set_target_properties(inline_calls PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

function(fence_test subject target)
  if(NOT CMAKE_BUILD_TYPE MATCHES "^Rel")
    farside_skip(order.fences.${subject} "the rules describe code that is optimised for speed")
    return()
  endif()
  find_program(PYTHON3 python3 REQUIRED)
  # CMake would pick LLVM's tools for clang, whose listings differ.
  set(tools ${CMAKE_OBJDUMP} ${CMAKE_READELF})
  list(TRANSFORM tools REPLACE ".*llvm-([a-z]+).*" "\\1")
  farside_test(order.fences.${subject} COMMAND ${PYTHON3} -B ${CMAKE_CURRENT_SOURCE_DIR}/fences/check.py
    ${tools} $<TARGET_FILE:${target}> ${subject} ${ARGN})
endfunction()

fence_test(library farside)
fence_test(inline inline_calls)
get_directory_property(objects DIRECTORY ${PROJECT_SOURCE_DIR}/src DEFINITION objects)
list(JOIN objects "$<SEMICOLON>" objects)
file(GENERATE OUTPUT ${CMAKE_CURRENT_BINARY_DIR}/objects CONTENT "${objects}")
fence_test(emptied farside ${CMAKE_C_COMPILER} ${CMAKE_CURRENT_BINARY_DIR}/objects)
if(test_mpi)
  fence_test(mpi farside-mpi-${test_mpi})
else()
  farside_skip(order.fences.mpi "there is no MPI")
endif()
