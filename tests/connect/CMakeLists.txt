# Published and connected regions: by a Unix socket, and by TCP on loopback.
function(connect_tests program)
  farside_test_program(connect_${program} ${program}.c common.c $<TARGET_OBJECTS:support_troupe>)
  foreach(case ${ARGN})
    foreach(way local tcp)
      string(COMPARE EQUAL ${way} tcp node_size)
      farside_test(connect.${case}.${way} COMMAND connect_${program} ${case}
        ENV FARSIDE_NODE_SIZE=${node_size} FARSIDE_INTERFACE= LABELS connect)
    endforeach()
  endforeach()
endfunction()

connect_tests(uses operations mutual refusals)
