# Published and connected regions: by a Unix socket, and by TCP on loopback.
function(connect_tests program)
  farside_test_program(connect_${program} ${program}.c common.c $<TARGET_OBJECTS:support_troupe>)
  foreach(case ${ARGN})
    foreach(way local tcp)
      string(COMPARE EQUAL ${way} tcp node_size)
      farside_test(connect.${case}.${way} COMMAND connect_${program} ${case}
        ENV FARSIDE_NODE_SIZE=${node_size} FARSIDE_INTERFACE=lo LABELS connect)
    endforeach()
  endforeach()
endfunction()

connect_tests(uses operations mutual refusals)
connect_tests(endings killed stalled_server stalled_client within_a_job churn)
connect_tests(access listening descriptors no_descriptors rude_client rude_publisher early_reply)
foreach(case greedy_client many_transfers)
  farside_test(connect.${case} COMMAND connect_access ${case} ENV FARSIDE_INTERFACE=lo LABELS connect)
endforeach()
target_include_directories(connect_endings PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_include_directories(connect_access PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_sources(connect_access PRIVATE ${PROJECT_SOURCE_DIR}/src/net/admission/descriptor.c
  ${PROJECT_SOURCE_DIR}/src/base/host.c)

connect_tests(hosts)
farside_test(connect.hosts COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/in-namespace
  $<TARGET_FILE:connect_hosts> LABELS connect)
