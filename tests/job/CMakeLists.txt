# Jobs and regions of farside.h, as its users make them.
foreach(program joining features regions deaths beside_shmem)
  farside_test_program(job_${program} ${program}.c $<TARGET_OBJECTS:support_world>)
endforeach()

farside_job_test(job.features PROGRAM job_features PES 2 WAYS ${core_ways})
farside_job_test(job.regions PROGRAM job_regions PES 1 4 WAYS ${core_ways})
farside_job_test(job.beside_shmem PROGRAM job_beside_shmem PES 3 WAYS ${core_ways})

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
