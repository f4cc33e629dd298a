# Jobs under the launchers of clusters, beside an MPI, and on two hosts.
find_program(PYTHON3 python3 REQUIRED)
farside_unit_test(boot SOURCES boot.c FOLDERS base boot)
farside_unit_test(pmi_wire SOURCES wire.c FOLDERS base boot)
farside_test_program(boot_member member.c)

add_executable(boot_gather gather.c)
target_include_directories(boot_gather PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(boot_gather PRIVATE farside_base farside_boot)

if(NOT PMIX_INCLUDE_DIR)
  set(without_pmix BUILT_WITH_PMIX=no)
endif()

# One test for each class of a script.
function(boot_tests script)
  cmake_parse_arguments(PARSE_ARGV 1 launch "" "" "ENV;LABELS")
  foreach(class ${launch_UNPARSED_ARGUMENTS})
    string(TOLOWER ${class} name)
    farside_test(boot.${script}.${name}
      COMMAND ${PYTHON3} -B ${CMAKE_CURRENT_SOURCE_DIR}/${script}.py ${PROJECT_BINARY_DIR} ${class}
      ENV ${without_pmix} ${launch_ENV} LABELS launch ${launch_LABELS})
  endforeach()
endfunction()

# libpmix and libfabric lose a few blocks of their own.
set(leaky ENV ASAN_OPTIONS=detect_leaks=0)
boot_tests(faults Faults)
boot_tests(one_node Hydra)
boot_tests(one_node OpenMpi ${leaky})
boot_tests(nodes Oshrun Hydra OpenMpi ${leaky} LABELS network)
boot_tests(with_hosts StandIns Hydra)
boot_tests(with_hosts OpenMpi ${leaky})
boot_tests(with_mpi Mpich OpenMpi LABELS no-sanitizer)
boot_tests(two_hosts Hydra OpenMpi ${leaky} LABELS network)
boot_tests(two_hosts Bench LABELS network no-sanitizer)
