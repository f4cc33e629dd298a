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
foreach(version 4 5)
  farside_test_program(check_tail${version} tail_scenes.c)
  target_compile_options(check_tail${version} PRIVATE -O2 -g -gdwarf-${version})
endforeach()

foreach(class Races Allocations Collectives Waits Settings)
  string(TOLOWER ${class} name)
  farside_test(check.${name} COMMAND ${findings} ${class} ENV ${libdw})
endforeach()
# The thread sanitizer has a thread of its own, which is never stuck.
farside_test(check.deadlock COMMAND ${findings} Deadlock ENV ${libdw} LABELS no-tsan)
farside_test(check.outside COMMAND ${findings} Outside ENV ${libdw} LABELS no-sanitizer)
farside_test(check.memory COMMAND ${findings} Memory ENV ${libdw} LABELS no-sanitizer)

if(TARGET farside_ofi)
  farside_test(check.on_two_nodes ENV ${way_ofi2} LABELS ofi2 no-sanitizer
    COMMAND ${PROJECT_SOURCE_DIR}/tests/shmem/expect 1
            1 "spans 2 nodes, so races and deadlock will NOT be found" 1 "disagree on a collective"
            -- ${PROJECT_BINARY_DIR}/bin/oshrun -n 3 --check $<TARGET_FILE:check_shmem> unequal_roots)
endif()

include(clean.cmake)
