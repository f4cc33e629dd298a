include(CheckCSourceCompiles)

farside_unit_test(arena SOURCES arena.c FOLDERS base memory)
farside_unit_test(budget SOURCES budget.c FOLDERS base memory)

add_library(memory_case OBJECT case.c)
target_include_directories(memory_case PUBLIC ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(memory_case PUBLIC farside_source)
set_target_properties(memory_case PROPERTIES POSITION_INDEPENDENT_CODE ON)

function(memory_program name)
  add_executable(${name} ${ARGN})
  target_compile_options(${name} PRIVATE -O1)
  target_link_libraries(${name} PRIVATE memory_case farside_memory farside_base)
endfunction()

# Each case runs on this kernel, and again with all that is optional refused by seccomp.
foreach(suite adoption children pool statics writers)
  memory_program(memory_${suite} ${suite}.c)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${suite}.c)
  file(STRINGS ${suite}.c cases REGEX "^CASE\\(")
  list(TRANSFORM cases REPLACE "^CASE\\((.*)\\)" "\\1")
  foreach(case ${cases})
    farside_test(memory.${suite}.${case} COMMAND memory_${suite} ${case} LABELS unit)
    if(NOT case MATCHES "huge_pages")
      farside_test(memory.${suite}.${case}.old_kernel
        COMMAND memory_${suite} ${case} old-kernel LABELS unit)
    endif()
  endforeach()
endforeach()
farside_test(memory.statics.never
  COMMAND memory_statics left_private ENV FARSIDE_ADOPT=never LABELS unit)

farside_test_program(memory_exposed exposed.c)
farside_job_test(memory.exposed PROGRAM memory_exposed PES 3)

if(FARSIDE_SANITIZE)
  return()
endif()

farside_test_program(memory_announced announced.c)
set_target_properties(memory_announced PROPERTIES ENABLE_EXPORTS ON)
farside_job_test(memory.announced PROGRAM memory_announced PES 2 WAYS direct)

farside_test_program(memory_symmetric symmetric.c)
foreach(case untouched_heap exhausted_heap locked_memory statics_read_before_fork static_stacks
             core_dump)
  farside_job_test(memory.${case} PROGRAM memory_symmetric ARGS ${case} PES 2 WAYS direct)
endforeach()
# So many processes hold each other's pools in groups.
farside_job_test(memory.exhausted_heap PROGRAM memory_symmetric ARGS exhausted_heap PES 34 WAYS direct)
farside_job_test(memory.statics_alone
  PROGRAM memory_symmetric ARGS statics_read_before_fork PES 1 WAYS direct)

# The statics in another layout, where the toolchain can make it.
function(memory_layout layout case)
  cmake_parse_arguments(PARSE_ARGV 2 flags "" "" "COMPILE;LINK")
  list(JOIN flags_COMPILE " " CMAKE_REQUIRED_FLAGS)
  set(CMAKE_REQUIRED_LINK_OPTIONS ${flags_LINK})
  check_c_source_compiles("int main(void) { return 0; }" can_build_${layout})
  if(can_build_${layout})
    memory_program(memory_statics_${layout} statics.c)
    target_compile_options(memory_statics_${layout} PRIVATE ${flags_COMPILE})
    target_link_options(memory_statics_${layout} PRIVATE ${flags_LINK})
    farside_test(memory.statics.${layout} COMMAND memory_statics_${layout} ${case} LABELS unit)
  endif()
endfunction()
memory_layout(no_pie adopted COMPILE -fno-pie LINK -no-pie)
memory_layout(lld adopted LINK -fuse-ld=lld)
memory_layout(medium adopted COMPILE -mcmodel=medium -fno-pie LINK -no-pie)
memory_layout(static static_libc LINK -static)
memory_layout(asan adopted COMPILE -fsanitize=address LINK -fsanitize=address)

add_executable(memory_late_load late_load.c)
target_include_directories(memory_late_load PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(memory_late_load PRIVATE farside_source)
add_dependencies(memory_late_load farside)
foreach(mode alone threaded)
  farside_test(memory.late_load.${mode}
    COMMAND memory_late_load $<TARGET_FILE:farside> ${mode} LABELS unit)
endforeach()

find_program(VALGRIND valgrind)
if(VALGRIND)
  farside_test(memory.exposed.valgrind
    COMMAND ${PROJECT_BINARY_DIR}/bin/oshrun -n 2 ${VALGRIND} -q --error-exitcode=9
            $<TARGET_FILE:memory_exposed> LABELS direct)
endif()
