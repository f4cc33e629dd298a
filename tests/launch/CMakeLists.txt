# Jobs under the launchers of clusters, beside an MPI, and on two hosts.
find_program(PYTHON3 python3 REQUIRED)
farside_unit_test(pmi_wire SOURCES wire.c FOLDERS base boot)
farside_test_program(launch_member member.c)

add_executable(launch_gather gather.c)
target_include_directories(launch_gather PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(launch_gather PRIVATE farside_base farside_boot)
