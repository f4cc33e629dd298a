# OpenSHMEM as its users see it, checked against the text of the standard.
set(oshrun ${PROJECT_BINARY_DIR}/bin/oshrun)
set(here ${CMAKE_CURRENT_SOURCE_DIR})

add_library(shmem_suite STATIC suite.c typed/types.c)
target_include_directories(shmem_suite PRIVATE ${PROJECT_SOURCE_DIR}/tests
                                               ${PROJECT_SOURCE_DIR}/include)
target_compile_definitions(shmem_suite PRIVATE _GNU_SOURCE)
target_compile_options(shmem_suite PRIVATE -Wall -Wextra)
set_target_properties(shmem_suite PROPERTIES POSITION_INDEPENDENT_CODE ON)
farside_test_program(confine ../support/confine.c)

set(programs)
macro(shmem_program name)
  farside_test_program(shmem_${name} ${ARGN})
  target_link_libraries(shmem_${name} PRIVATE shmem_suite farside m)
  list(APPEND programs $<TARGET_FILE:shmem_${name}>)
endmacro()

# Every job on a network costs a second or so. Types mean nothing to a network, so the tests of
# every type take one way through each module.
set(local_ways direct agent)
set(one_way_each ofi2 ucx1)
if(FARSIDE_TEST_EVERYTHING)
  set(local_ways direct agent ${network_ways})
  set(one_way_each ${network_ways})
endif()

# The thread sanitizer is slow, and learns nothing more from other numbers of PEs.
foreach(name rma atomics waits exchanges reductions)
  shmem_program(${name} typed/${name}.c)
  farside_job_test(shmem.${name} PROGRAM shmem_${name} PES 3 WAYS direct agent ${one_way_each})
  farside_job_test(shmem.${name} PROGRAM shmem_${name} PES 1 2 8 WAYS ${local_ways} LABELS no-tsan)
endforeach()
farside_test(shmem.rma.confined ENV ${way_agent} LABELS agent no-sanitizer
  COMMAND confine ${oshrun} -n 3 $<TARGET_FILE:shmem_rma>)
farside_test(shmem.exchanges.confined ENV ${way_agent} LABELS agent no-sanitizer
  COMMAND confine ${oshrun} -n 3 $<TARGET_FILE:shmem_exchanges>)
foreach(name rma atomics waits)
  farside_job_test(shmem.${name}.library PROGRAM shmem_${name} PES 2 3 WAYS direct
    ENV FARSIDE_INLINE=off LABELS no-tsan)
endforeach()
farside_job_test(shmem.reductions.portable PROGRAM shmem_reductions PES 3 WAYS direct
  ENV FARSIDE_KERNELS=portable LABELS no-tsan)

foreach(name collectives contexts heap locks progress signals statics teams threads transfers)
  shmem_program(${name} ${name}.c)
  farside_job_test(shmem.${name} PROGRAM shmem_${name} PES 3)
  farside_job_test(shmem.${name} PROGRAM shmem_${name} PES 1 2 8 WAYS ${local_ways} LABELS no-tsan)
endforeach()

shmem_program(process process.c)
shmem_program(statics_fixed statics.c)
target_compile_options(shmem_statics PRIVATE -fPIE)
target_link_options(shmem_statics PRIVATE -pie)
target_compile_options(shmem_statics_fixed PRIVATE -fno-PIE)
target_link_options(shmem_statics_fixed PRIVATE -no-pie)
farside_job_test(shmem.statics.no_pie PROGRAM shmem_statics_fixed PES 3 WAYS ${local_ways}
  LABELS no-tsan)
farside_test(shmem.statics.confined LABELS direct no-sanitizer
  COMMAND confine ${oshrun} -n 3 $<TARGET_FILE:shmem_statics>)

shmem_program(profiled profiled.c profiler.c)
farside_job_test(shmem.profiled PROGRAM shmem_profiled PES 2 WAYS ${local_ways})

shmem_program(limits limits.c)
shmem_program(lifetime lifetime.c)
shmem_program(mistakes mistakes.c)
shmem_program(slips slips.c)
target_compile_options(shmem_slips PRIVATE -g)
include(limits.cmake)
include(outcomes.cmake)

farside_test(shmem.all_called COMMAND ${here}/all-called $<TARGET_FILE:farside> ${programs})

farside_job_test(example.ring PROGRAM ring PES 1 4 WAYS ${local_ways})
farside_job_test(example.stencil PROGRAM stencil ARGS 51 PES 1 3 4 WAYS direct agent ${one_way_each})
farside_job_test(example.hash_table PROGRAM hash_table PES 1 4 WAYS ${local_ways})
farside_test(bench.compare LABELS no-sanitizer
  COMMAND ${PROJECT_SOURCE_DIR}/bench/compare ${PROJECT_BINARY_DIR} --no-system-peers --rounds 1
          put_8 start_up)
