# Jobs and regions of farside.h, as its users make them.
foreach(program joining features regions deaths recovery beside_shmem)
  farside_test_program(job_${program} ${program}.c $<TARGET_OBJECTS:support_world>)
endforeach()

farside_job_test(job.features PROGRAM job_features PES 2 WAYS ${core_ways})
farside_job_test(job.regions PROGRAM job_regions PES 1 4 WAYS ${core_ways})
farside_job_test(job.beside_shmem PROGRAM job_beside_shmem PES 3 WAYS ${core_ways})

# Up to 16 members of one node are mapped when a region is made.
add_executable(job_first_use first_use.c $<TARGET_OBJECTS:support_world>)
target_include_directories(job_first_use PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(job_first_use PRIVATE farside_parts m
  -Wl,--wrap=job_map,--wrap=job_unmap,--wrap=net_send)
set_target_properties(job_first_use PROPERTIES BUILD_RPATH ${PROJECT_BINARY_DIR}/lib)
farside_job_test(job.first_use PROGRAM job_first_use PES 17 WAYS direct)
farside_job_test(job.first_use.nodes_of_4 PROGRAM job_first_use PES 10 WAYS direct
  ENV FARSIDE_NODE_SIZE=4 FARSIDE_TRANSPORT=tcp)

# More than 32 neighbours keep each other's pools in sockets. The victim's status hides the others'.
foreach(pes 3 34)
  math(EXPR survivors "${pes} - 1")
  farside_test(job.recovery.${pes} LABELS no-sanitizer COMMAND sh -c
    "test $(\"$@\" | grep -c survived) = ${survivors}" sh
    $<TARGET_FILE:oshrun> --enable-recovery -n ${pes} $<TARGET_FILE:job_recovery>)
endforeach()
farside_test(job.recovery.confined LABELS no-sanitizer COMMAND confine sh -c
  "test $(\"$@\" | grep -c survived) = 2" sh
  $<TARGET_FILE:oshrun> --enable-recovery -n 3 $<TARGET_FILE:job_recovery>)

# These fork their own jobs.
foreach(way ${core_ways})
  string(SUBSTRING ${way} 0 3 module)
  if(NOT way IN_LIST network_ways OR TARGET farside_${module})
    farside_test(job.joining.${way} COMMAND job_joining ENV ${way_${way}} LABELS ${way})
    farside_test(job.deaths.${way} COMMAND job_deaths ENV ${way_${way}} FARSIDE_TIMEOUT=3
      LABELS ${way})
  endif()
endforeach()
farside_unit_test(node_map SOURCES node_map.c ${PROJECT_SOURCE_DIR}/src/core/node_map.c FOLDERS base)
set(team_sources node_map.c team.c team_nodes.c)
list(TRANSFORM team_sources PREPEND ${PROJECT_SOURCE_DIR}/src/core/)
farside_unit_test(team_nodes SOURCES team_nodes.c ${team_sources} FOLDERS base)

# One real node of a large job. It checks the bounds on memory, and the number of exchanges.
if(TARGET simulated_job)
  farside_test(job.simulated COMMAND simulated_job 256000 32 check LABELS no-sanitizer)
endif()
