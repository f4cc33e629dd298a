# The tests. Each folder here registers its own with the functions below.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
option(FARSIDE_TEST_GPU_ONLY "Only the tests of make test-gpu, which need few packages" OFF)
if(CMAKE_CROSSCOMPILING)
  include(emulated.cmake)
elseif(NOT FARSIDE_TEST_GPU_ONLY)
  find_library(CMOCKA_LIBRARY cmocka REQUIRED)
endif()
include(sanitized.cmake)

# A program that uses the library as a user's does.
function(farside_test_program name)
  add_executable(${name} ${ARGN})
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  target_compile_definitions(${name} PRIVATE _GNU_SOURCE)
  target_compile_options(${name} PRIVATE -O1 -Wall -Wextra)
  target_link_libraries(${name} PRIVATE farside Threads::Threads m)
endfunction()

function(farside_skip name reason)
  add_test(NAME ${name} COMMAND sh -c "echo \"skipped: $0\" && exit 77" "${reason}")
  set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77)
endfunction()

# The tests of make smoke, and the programs that they run.
string(JOIN | smoke_tests ^rma.operations ^example.ring ^memory.adoption.heap_memory_goes
  ^shmem.collectives.direct.3$ ^mpi.*pair.direct$ ^gpu.regions.direct)
add_custom_target(smoke_programs)

# farside_test(NAME COMMAND ... [ENV VARIABLE=VALUE ...] [LABELS ...] [TIMEOUT SECONDS])
# Exit status 77 means skipped, and the test prints why.
function(farside_test name)
  cmake_parse_arguments(PARSE_ARGV 1 test "" TIMEOUT "COMMAND;ENV;LABELS")
  if(NOT test_TIMEOUT)
    set(test_TIMEOUT 120)
  endif()
  if(CMAKE_CROSSCOMPILING)
    emulate(${name} "${test_COMMAND}" "${test_LABELS}")
    if(obstacle)
      farside_skip(${name} "${obstacle}")
      return()
    endif()
    set(test_COMMAND "${emulated}")
  endif()
  if(FARSIDE_SANITIZE MATCHES address)
    # LeakSanitizer misjudges the size of a loaded library's thread-local block, and may crash on it.
    # Some tests preload a shim, which comes before the sanitizer's own library.
    list(PREPEND test_ENV ASAN_OPTIONS=intercept_tls_get_addr=0:verify_asan_link_order=0
      LSAN_OPTIONS=print_suppressions=0:suppressions=${PROJECT_SOURCE_DIR}/tests/support/leaks.supp)
  elseif(FARSIDE_SANITIZE MATCHES thread)
    # It misjudges such a block too, and would wait a whole second at exit for the threads that are left.
    list(PREPEND test_ENV TSAN_OPTIONS=intercept_tls_get_addr=0:atexit_sleep_ms=20)
  endif()
  label_for_sanitizers(${name} test_LABELS)
  # A machine that has XPMEM would otherwise never take the other ways to existing memory.
  list(PREPEND test_ENV FARSIDE_XPMEM=off)
  if(name MATCHES "${smoke_tests}")
    list(APPEND test_LABELS smoke)
  endif()
  add_test(NAME ${name} COMMAND ${test_COMMAND})
  set_tests_properties(${name} PROPERTIES
    TIMEOUT ${test_TIMEOUT} SKIP_RETURN_CODE 77 ENVIRONMENT "${test_ENV}" LABELS "${test_LABELS}")
  # In a new folder CTest knows no times, and a long test that starts last would run alone.
  if(test_TIMEOUT GREATER 120)
    set_tests_properties(${name} PROPERTIES COST ${test_TIMEOUT})
  endif()
  if(name MATCHES "past_32_bits|^rma.huge|^mpi.*sizes")
    set_tests_properties(${name} PROPERTIES RESOURCE_LOCK gigabytes)
  endif()
endfunction()

# farside_script_tests(PREFIX SCRIPT CLASS ... [ENV ...] [TIMEOUT SECONDS]): PREFIX.class for each
# class of a Python script that examines what was built, and so learns nothing from a sanitizer.
function(farside_script_tests prefix script)
  cmake_parse_arguments(PARSE_ARGV 2 script "" TIMEOUT ENV)
  find_program(PYTHON3 python3 REQUIRED)
  foreach(class ${script_UNPARSED_ARGUMENTS})
    string(TOLOWER ${class} name)
    farside_test(${prefix}.${name}
      COMMAND ${PYTHON3} -B ${CMAKE_CURRENT_SOURCE_DIR}/${script} ${PROJECT_BINARY_DIR} ${class}
      ENV PYTHONPATH=${PROJECT_SOURCE_DIR}/tests/support
          CC=${CMAKE_C_COMPILER} ${script_ENV}
      LABELS ${prefix} no-sanitizer TIMEOUT ${script_TIMEOUT})
  endforeach()
endfunction()

# A network's library takes a while to load, so its ways run at one number of processes each.
option(FARSIDE_TEST_EVERYTHING "Run the tests on every network way at every size" OFF)
set(way_direct FARSIDE_WAY=auto)
set(way_agent FARSIDE_WAY=agent)
set(network_ways)
foreach(node_size 1 2)
  set(way_ofi${node_size} FARSIDE_TRANSPORT=ofi FARSIDE_NODE_SIZE=${node_size})
  set(way_ucx${node_size} FARSIDE_TRANSPORT=ucx FARSIDE_NODE_SIZE=${node_size} UCX_TLS=tcp,self)
  set(way_tcp${node_size} FARSIDE_TRANSPORT=tcp FARSIDE_NODE_SIZE=${node_size})
  foreach(module ofi tcp ucx)
    list(APPEND network_ways ${module}${node_size})
  endforeach()
endforeach()

# Every way of routing, and each network once.
set(core_ways direct agent tcp1 ofi1 ucx2)
# For a test that names no ways.
set(usual_ways direct agent tcp1 ofi2 ucx1 ucx2)
if(FARSIDE_TEST_EVERYTHING)
  set(core_ways direct agent ${network_ways})
  set(usual_ways ${core_ways})
endif()

# Which of `sizes` a way runs at. A network needs two nodes.
function(farside_sizes_for way sizes result)
  set(chosen)
  foreach(pes ${sizes})
    if(NOT way IN_LIST network_ways)
      list(APPEND chosen ${pes})
    else()
      string(SUBSTRING ${way} 3 1 node_size)
      if(pes GREATER node_size AND pes LESS_EQUAL 16 AND (FARSIDE_TEST_EVERYTHING OR NOT chosen))
        list(APPEND chosen ${pes})
      endif()
    endif()
  endforeach()
  set(${result} ${chosen} PARENT_SCOPE)
endfunction()

# farside_job_test(NAME PROGRAM target PES 1 2 ... [WAYS direct agent tcp1 tcp2 ofi1 ...]
#                  [ARGS ...] [ENV ...] [LABELS ...] [TIMEOUT SECONDS])
# One test under oshrun for each way and number of processes: NAME.WAY.PES. The digit in a
# network way is the number of processes on each node.
function(farside_job_test name)
  cmake_parse_arguments(PARSE_ARGV 1 job "" "PROGRAM;TIMEOUT" "PES;WAYS;ARGS;ENV;LABELS")
  if(NOT job_WAYS)
    set(job_WAYS ${usual_ways})
  endif()
  set(ways_that_run)
  foreach(way ${job_WAYS})
    farside_sizes_for(${way} "${job_PES}" sizes_${way})
    if(sizes_${way})
      list(APPEND ways_that_run ${way})
    endif()
  endforeach()
  unsanitized_networks(${name} "${ways_that_run}" unsanitized)
  foreach(way ${ways_that_run})
    list(GET sizes_${way} -1 most_pes)
    string(SUBSTRING ${way} 0 3 module)
    foreach(pes ${sizes_${way}})
      set(labels ${way} ${job_LABELS})
      if(way IN_LIST unsanitized)
        list(APPEND labels no-sanitizer)
      elseif(NOT pes EQUAL most_pes)
        list(APPEND labels no-tsan) # it sees one process at a time
      endif()
      set(command ${PROJECT_BINARY_DIR}/bin/oshrun -n ${pes} $<TARGET_FILE:${job_PROGRAM}> ${job_ARGS})
      if(way IN_LIST network_ways AND NOT TARGET farside_${module})
        set(command sh -c "echo 'skipped: the ${module} module is not built' && exit 77")
      endif()
      farside_test(${name}.${way}.${pes} COMMAND ${command}
        ENV ${way_${way}} ${job_ENV} LABELS ${labels} TIMEOUT ${job_TIMEOUT})
    endforeach()
  endforeach()
endfunction()

# farside_unit_test(NAME SOURCES ... FOLDERS base ...): cmocka, linked with those folders of src/.
function(farside_unit_test name)
  cmake_parse_arguments(PARSE_ARGV 1 unit "" "" "SOURCES;FOLDERS")
  if(CMAKE_CROSSCOMPILING)
    farside_skip(unit.${name} "the cross compiler comes with no cmocka")
    return()
  endif()
  list(TRANSFORM unit_FOLDERS PREPEND farside_)
  add_executable(unit_${name} ${unit_SOURCES})
  target_include_directories(unit_${name} PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  target_link_libraries(unit_${name} PRIVATE ${unit_FOLDERS} ${CMOCKA_LIBRARY} m)
  farside_test(unit.${name} COMMAND unit_${name} LABELS unit)
endfunction()

file(GLOB suites CONFIGURE_DEPENDS */CMakeLists.txt)
# These come last, since they use the MPI that the layer's suite has found.
file(GLOB later_suites CONFIGURE_DEPENDS inspect/*/CMakeLists.txt install/*/CMakeLists.txt)
list(APPEND suites ${later_suites})
if(FARSIDE_TEST_GPU_ONLY)
  find_program(PYTHON3 python3)
  list(FILTER suites INCLUDE REGEX "/(gpu|mpi|nvshmem)/CMakeLists.txt$")
  if(NOT PYTHON3)
    list(FILTER suites INCLUDE REGEX "/(gpu|nvshmem)/CMakeLists.txt$")
  endif()
endif()
if(FARSIDE_SANITIZE MATCHES thread)
  # The kernels of the driver's double are forked, where this sanitizer cannot follow.
  list(FILTER suites EXCLUDE REGEX "/nvshmem/CMakeLists.txt$")
endif()
if(CMAKE_CROSSCOMPILING)
  keep_emulated_suites()
endif()
foreach(suite ${suites})
  get_filename_component(folder ${suite} DIRECTORY)
  add_subdirectory(${folder})
endforeach()
list(TRANSFORM FARSIDE_MPIS PREPEND mpi_cases_ OUTPUT_VARIABLE mpi_programs)
foreach(target oshrun rma_operations ring memory_adoption shmem_collectives gpu_regions ${mpi_programs})
  if(TARGET ${target})
    add_dependencies(smoke_programs ${target})
  endif()
endforeach()
