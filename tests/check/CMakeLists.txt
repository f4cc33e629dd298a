# --check: it finds each mistake, and nothing in the correct programs of the other suites.
find_program(PYTHON3 python3 REQUIRED)
set(findings ${PYTHON3} -B ${CMAKE_CURRENT_SOURCE_DIR}/findings.py ${PROJECT_BINARY_DIR})
set(libdw HAS_LIBDW=$<BOOL:${LIBDW_INCLUDE_DIR}>)

farside_test_program(check_shmem shmem_scenes.c)
farside_test_program(check_shmem_bare shmem_scenes.c)
farside_test_program(check_core core_scenes.c)
target_compile_options(check_shmem PRIVATE -g)
target_compile_options(check_shmem_bare PRIVATE -g0)
target_compile_options(check_core PRIVATE -g)

foreach(class Races Allocations Collectives Waits)
  string(TOLOWER ${class} name)
  farside_test(check.${name} COMMAND ${findings} ${class} ENV ${libdw})
endforeach()
# The thread sanitizer has a thread of its own, which is never stuck.
farside_test(check.deadlock COMMAND ${findings} Deadlock ENV ${libdw} LABELS no-tsan)
farside_test(check.memory COMMAND ${findings} Memory ENV ${libdw} LABELS no-sanitizer)

# Left out are the programs that make mistakes on purpose.
set(checked ENV FARSIDE_CHECK=on LABELS no-tsan)
foreach(name atomics collectives contexts exchanges locks progress reductions rma signals statics
             teams threads transfers waits)
  farside_job_test(check.clean.shmem.${name} PROGRAM shmem_${name} PES 3 WAYS direct ${checked})
endforeach()
foreach(name core_beside_shmem core_completions core_features core_locks collective_locks
             collective_values)
  farside_job_test(check.clean.${name} PROGRAM ${name} PES 2 WAYS direct ${checked})
endforeach()
farside_job_test(check.clean.core_model PROGRAM core_model ARGS 1 30 PES 3 WAYS direct ${checked})
foreach(name ring hash_table work_queue)
  farside_job_test(check.clean.${name} PROGRAM ${name} PES 3 WAYS direct agent ${checked})
endforeach()
farside_job_test(check.clean.stencil PROGRAM stencil ARGS 51 PES 4 WAYS direct agent ofi2 ${checked})
