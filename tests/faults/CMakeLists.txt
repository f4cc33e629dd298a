# Jobs that are killed, starved, or taken past a limit.
find_program(PYTHON3 python3 REQUIRED)
foreach(number 1 2)
  farside_test_program(faults_program_${number} two_programs.c)
  target_compile_definitions(faults_program_${number} PRIVATE PROGRAM=${number})
  target_link_options(faults_program_${number} PRIVATE LINKER:--build-id)
endforeach()
farside_test(faults.two_programs COMMAND ${PROJECT_BINARY_DIR}/bin/oshrun -n 3 sh -c
  "case $FARSIDE_OSHRUN in 1,*) exec \"$1\" ;; esac; exec \"$0\""
  $<TARGET_FILE:faults_program_1> $<TARGET_FILE:faults_program_2>)

farside_test_program(faults_survivors survivors.c $<TARGET_OBJECTS:support_world>)
foreach(way direct agent)
  farside_test(faults.survivors.${way} COMMAND faults_survivors 1 15 ENV ${way_${way}}
    LABELS ${way} no-tsan)
endforeach()

# The rest replaces malloc, limits the address space, or brings a checker of its own.
if(FARSIDE_SANITIZE OR CMAKE_CROSSCOMPILING)
  return()
endif()

add_library(scarcity SHARED scarcity.c)
target_compile_definitions(scarcity PRIVATE _GNU_SOURCE)
target_compile_options(scarcity PRIVATE -Wall -Wextra -U_FORTIFY_SOURCE -fno-builtin)
target_link_libraries(scarcity PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
set_target_properties(scarcity PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/lib)
farside_test_program(faults_refusals refusals.c $<TARGET_OBJECTS:support_world>)
target_link_libraries(faults_refusals PRIVATE scarcity)
farside_test(faults.refusals.direct COMMAND faults_refusals fresh 0 1 LABELS direct TIMEOUT 300)

farside_test_program(faults_inspected inspected.c)
farside_script_tests(faults confines.py Ulimits User Refusals Checkers TIMEOUT 300)

farside_test_program(faults_limits limits.c $<TARGET_OBJECTS:support_world>)
farside_job_test(faults.limits.regions PROGRAM faults_limits ARGS regions PES 2 WAYS direct)
farside_job_test(faults.limits.sizes PROGRAM faults_limits ARGS sizes PES 2 WAYS direct)
farside_job_test(faults.limits.memory PROGRAM faults_limits ARGS memory PES 2 WAYS direct agent)
farside_job_test(faults.limits.run_ahead PROGRAM faults_limits ARGS run_ahead PES 2 WAYS ofi1)

farside_test_program(faults_mortal mortal.c)
target_link_libraries(faults_mortal PRIVATE rt)
set(kills ${PYTHON3} -B ${CMAKE_CURRENT_SOURCE_DIR}/kills.py ${PROJECT_BINARY_DIR})
farside_test(faults.kills COMMAND ${kills} 0 40 direct agent)

farside_test(faults.kills.tcp COMMAND ${kills} 0 6 tcp1 tcp2 LABELS tcp2)
farside_test(faults.survivors.tcp2 COMMAND faults_survivors 4 1 ENV ${way_tcp2} FARSIDE_TIMEOUT=3
  LABELS tcp2)
farside_test(faults.refusals.tcp2 COMMAND faults_refusals warm 0 ENV ${way_tcp2} LABELS tcp2)
# UCX 1.13 may fail an assertion of its own when a peer dies, so it is left out.
if(TARGET farside_ofi)
  farside_test(faults.kills.ofi2 COMMAND ${kills} 0 3 ofi2 LABELS ofi2)
  farside_test(faults.survivors.ofi2 COMMAND faults_survivors 4 1 ENV ${way_ofi2} FARSIDE_TIMEOUT=3
    LABELS ofi2)
  farside_test(faults.refusals.ofi2 COMMAND faults_refusals warm 0 ENV ${way_ofi2} LABELS ofi2
    TIMEOUT 300)
endif()
if(FARSIDE_TEST_EVERYTHING)
  farside_test(faults.refusals.agent COMMAND faults_refusals fresh 0 1 ENV ${way_agent} LABELS agent)
  if(TARGET farside_ofi)
    farside_test(faults.survivors.ofi1 COMMAND faults_survivors 24 12 ENV ${way_ofi1}
      FARSIDE_TIMEOUT=3 LABELS ofi1 TIMEOUT 300)
  endif()
  if(TARGET farside_ucx)
    farside_test(faults.refusals.ucx2 COMMAND faults_refusals warm 0 2 ENV ${way_ucx2} LABELS ucx2)
  endif()
endif()
