foreach(program values streams failures)
  farside_test_program(collective_${program} ${program}.c cases.c)
endforeach()
farside_test_program(collective_locks locks.c)

# Collectives post no operations, so the way makes no difference to them; the nodes do.
# Up to 8 members of a node watch each other; 9 count arrivals, and 35 do so in two levels.
# The thread sanitizer does not see from one process to another, and is slow with many.
farside_job_test(collective.values PROGRAM collective_values PES 1 2 WAYS direct)
farside_job_test(collective.values PROGRAM collective_values PES 3 9 WAYS direct LABELS no-tsan)
farside_job_test(collective.streams PROGRAM collective_streams PES 2 5 WAYS direct)
farside_job_test(collective.streams PROGRAM collective_streams PES 35 WAYS direct LABELS no-tsan)
# Arrivals in a tree of three levels, whose order is not that of the ranks.
farside_test_program(collective_bound values.c cases.c bound.c)
farside_job_test(collective.values.bound PROGRAM collective_bound PES 11 WAYS direct
  ENV "HWLOC_SYNTHETIC=pack:2 l3:2 pu:3" LABELS no-tsan)
farside_unit_test(node_tree SOURCES tree.c ${PROJECT_SOURCE_DIR}/src/collective/node_tree.c
  FOLDERS base hwloc)
foreach(shape "1;2" "1;5" "2;7" "9;11")
  list(GET shape 0 node_size)
  list(GET shape 1 pes)
  foreach(program values streams)
    farside_job_test(collective.${program}.nodes_of_${node_size} PROGRAM collective_${program}
      PES ${pes} WAYS direct ENV FARSIDE_NODE_SIZE=${node_size})
  endforeach()
endforeach()
farside_job_test(collective.failures PROGRAM collective_failures PES 2 10 WAYS direct)
farside_job_test(collective.failures PROGRAM collective_failures PES 6 WAYS ofi2)
farside_job_test(collective.locks PROGRAM collective_locks PES 1 2 5)
farside_job_test(collective.locks.nodes_of_2 PROGRAM collective_locks PES 3 WAYS direct
  ENV FARSIDE_NODE_SIZE=2)
