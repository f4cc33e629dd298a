# The MPI layer, under each MPI that it was built for. The programs link only their MPI.
find_program(PYTHON3 python3 REQUIRED)
set(cases adoption.c cases.c churn.c datatypes.c epochs.c errors.c locks.c memory.c operations.c
          pointers.c progress.c quick.c requests.c sizes.c spare_types.c threads.c waits.c windows.c)

# Everything stays on loopback. The hosts leak, and are not built for the thread sanitizer.
set(settings FARSIDE_INTERFACE=lo FI_TCP_IFACE=lo UCX_NET_DEVICES=lo UCX_LOG_LEVEL=error
  OMPI_MCA_btl=^tcp,openib,ofi,uct OMPI_MCA_pml=ob1 OMPI_MCA_osc=^ucx
  OMPI_MCA_oob_tcp_if_include=lo
  OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
  OMPI_MCA_rmaps_base_oversubscribe=1 PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe
  OMPI_MCA_hwloc_base_binding_policy=none PRTE_MCA_hwloc_default_binding_policy=none
  OMPI_MCA_mpi_yield_when_idle=1 ASAN_OPTIONS=detect_leaks=0)
# MPICH 4.0 can hang in MPI_Finalize if UCX_TLS holds its own messages to TCP.
list(FILTER way_ucx2 EXCLUDE REGEX ^UCX_TLS=)
set(way_adopted FARSIDE_ADOPT=always)
find_library(JEMALLOC libjemalloc.so.2)
set(way_jemalloc LD_PRELOAD=${JEMALLOC} MALLOC_CONF=dirty_decay_ms:0)
set(way_lazy FARSIDE_LAZY=1)
set(way_network FARSIDE_NODE_SIZE=1)
set(way_checked FARSIDE_CHECK=on)

function(mpi_program name mpi)
  add_executable(${name} ${ARGN})
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  target_compile_definitions(${name} PRIVATE _GNU_SOURCE)
  target_compile_options(${name} PRIVATE -O1 -Wall -Wextra)
  target_link_libraries(${name} PRIVATE ${mpi} Threads::Threads ${CMAKE_DL_LIBS})
  target_link_options(${name} PRIVATE LINKER:--allow-shlib-undefined)
  add_dependencies(${name} farside_command)
endfunction()

# mpi_cases(NAME RANKS WAYS GROUP...)
function(mpi_cases name ranks ways)
  foreach(way ${ways})
    farside_test(mpi.${mpi}.${name}.${way}
      COMMAND ${mpiexec} -n ${ranks} ${PROJECT_BINARY_DIR}/bin/farside mpi
              $<TARGET_FILE:mpi_cases_${mpi}> ${ARGN}
      ENV ${settings} ${way_${way}} LABELS mpi ${way} no-tsan ${labels} TIMEOUT 60)
  endforeach()
endfunction()

foreach(mpi ${FARSIDE_MPIS})
  set(mpicc ${FARSIDE_MPI_${mpi}_COMPILER})
  string(REGEX REPLACE "mpicc(_abi)?([^/]*)$" "mpiexec\\2" mpiexec ${mpicc})
  if(NOT EXISTS ${mpiexec})
    farside_test(mpi.${mpi} COMMAND sh -c "echo \"there is no $0\" && exit 77" ${mpiexec} LABELS mpi)
    continue()
  endif()
  mpi_program(mpi_cases_${mpi} mpi_${mpi} ${cases})
  add_dependencies(mpi_cases_${mpi} farside-mpi-${mpi})

  set(labels)
  mpi_cases(pair 2 "direct;agent;network" operations datatypes requests errors epochs quick waits
            spare_types)
  mpi_cases(crowd 4 "direct;network" windows epochs locks progress quick)
  # Beside an MPI's own interface, the standard ABI differs only in its handles and constants.
  if(mpi MATCHES ^abi AND has_tested_one AND NOT FARSIDE_TEST_EVERYTHING)
    continue()
  endif()
  set(has_tested_one ON)
  # For the folders that come later, and need any one MPI.
  set(test_mpi ${mpi} PARENT_SCOPE)
  set(test_mpiexec ${mpiexec} PARENT_SCOPE)
  set(test_mpi_settings ${settings} PARENT_SCOPE)
  mpi_program(mpi_plain_${mpi} mpi_${mpi} plain.c)
  mpi_program(mpi_plain_${mpi}_linked "farside-mpi-${mpi};mpi_${mpi}" plain.c)
  mpi_cases(crowd 3 agent progress waits)
  mpi_cases(locks 4 "agent;checked" locks)
  mpi_cases(crowd 3 adopted windows operations quick pointers)
  if(TARGET farside_ucx)
    mpi_cases(crowd 4 ucx2 windows epochs locks progress operations)
  endif()
  mpi_cases(threads 2 "direct;agent;network;lazy" threads)
  mpi_cases(pair 2 lazy operations requests epochs pointers)
  mpi_program(mpi_inspected_${mpi} mpi_${mpi} ../inspect/profile/mpi_traffic.c)
  farside_test(mpi.${mpi}.inspected
    COMMAND ${PYTHON3} -B ${PROJECT_SOURCE_DIR}/tests/inspect/profile/with_mpi.py ${PROJECT_BINARY_DIR}
    ENV ${settings} PYTHONPATH=${PROJECT_SOURCE_DIR}/tests/support MPIEXEC=${mpiexec} MPI=${mpi}
    LABELS mpi no-tsan)
  mpi_cases(clean 3 checked operations datatypes requests epochs progress pointers)
  mpi_cases(clean_threads 2 checked threads)
  mpi_program(mpi_session_${mpi} mpi_${mpi} session.c)
  farside_test(mpi.${mpi}.session
    COMMAND ${mpiexec} -n 2 ${PROJECT_BINARY_DIR}/bin/farside mpi $<TARGET_FILE:mpi_session_${mpi}>
    ENV ${settings} LABELS mpi no-tsan TIMEOUT 60)
  set(labels no-sanitizer)
  if(mpi MATCHES ^openmpi) # whose waiting ranks yield
    mpi_program(mpi_many_${mpi} mpi_${mpi} many.c)
    set_target_properties(mpi_many_${mpi} PROPERTIES ENABLE_EXPORTS ON)
    set(many ${PROJECT_BINARY_DIR}/bin/farside mpi $<TARGET_FILE:mpi_many_${mpi}>)
    farside_test(mpi.${mpi}.many.one_node COMMAND ${mpiexec} -n 18 ${many}
      ENV ${settings} FARSIDE_NODE_SIZE=18 LABELS mpi no-tsan ${labels})
    farside_test(mpi.${mpi}.many.three_nodes COMMAND ${mpiexec} -n 8 ${many}
      ENV ${settings} FARSIDE_NODE_SIZE=3 LABELS mpi network no-tsan ${labels})
  endif()
  mpi_program(mpi_lone_failure_${mpi} mpi_${mpi} lone_failure.c)
  set_target_properties(mpi_lone_failure_${mpi} PROPERTIES ENABLE_EXPORTS ON)
  foreach(ranks 2 3)
    farside_test(mpi.${mpi}.lone_failure.${ranks}
      COMMAND ${mpiexec} -n ${ranks} ${PROJECT_BINARY_DIR}/bin/farside mpi
              $<TARGET_FILE:mpi_lone_failure_${mpi}>
      ENV ${settings} ${way_network} LABELS mpi network no-tsan ${labels})
  endforeach()
  mpi_cases(memory 2 "direct;network" memory churn)
  mpi_cases(memory 2 adopted memory)
  mpi_cases(adoption 2 direct adoption)
  if(JEMALLOC)
    mpi_cases(memory 2 jemalloc memory churn)
  else()
    farside_skip(mpi.${mpi}.memory.jemalloc "libjemalloc2 is not installed")
  endif()
  mpi_cases(clean_windows 3 checked windows quick)
  mpi_cases(sizes 2 "direct;network" sizes)
  mpi_program(check_mpi_${mpi} mpi_${mpi} ../inspect/check/mpi_scenes.c)
  target_compile_options(check_mpi_${mpi} PRIVATE -g)
  farside_test(check.mpi.${mpi}
    COMMAND ${PYTHON3} -B ${PROJECT_SOURCE_DIR}/tests/inspect/check/findings.py ${PROJECT_BINARY_DIR} Mpi
    ENV ${settings} MPIEXEC=${mpiexec} MPI_SCENES=$<TARGET_FILE:check_mpi_${mpi}>
        HAS_LIBDW=$<BOOL:${LIBDW_INCLUDE_DIR}> LABELS mpi no-sanitizer)
  mpi_program(gpu_windows_${mpi} mpi_${mpi} ../gpu/windows.c ../gpu/gpu.c)
  target_include_directories(gpu_windows_${mpi} PRIVATE ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(gpu_windows_${mpi} PRIVATE ${CMAKE_DL_LIBS})
  add_dependencies(gpu_windows_${mpi} cuda_double farside-mpi-${mpi})
  add_dependencies(gpu_tests gpu_windows_${mpi})
  set(command ${mpiexec} -n 2 ${PROJECT_BINARY_DIR}/bin/farside mpi $<TARGET_FILE:gpu_windows_${mpi}>)
  farside_test(gpu.windows.${mpi} COMMAND ${command} LABELS mpi no-tsan TIMEOUT 60
    ENV ${settings} LD_LIBRARY_PATH=$<TARGET_FILE_DIR:cuda_double>)
  real_test(windows.${mpi} ENV ${settings} COMMAND ${command})
  mpi_program(xpmem_windows_${mpi} mpi_${mpi} ../xpmem/windows.c)
  foreach(class Command Fortran Python)
    string(TOLOWER ${class} name)
    farside_test(mpi.${mpi}.${name}
      COMMAND ${PYTHON3} -B ${CMAKE_CURRENT_SOURCE_DIR}/command.py ${PROJECT_BINARY_DIR} ${mpi}
              ${mpicc} ${mpiexec} ${class}
      ENV ${settings} LABELS mpi no-sanitizer)
  endforeach()
endforeach()
if(NOT FARSIDE_MPIS)
  farside_test(mpi COMMAND sh -c "echo no MPI was found && exit 77" LABELS mpi)
elseif(NOT FARSIDE_MPIS MATCHES abi)
  farside_skip(mpi.abi "FARSIDE_MPI_COMPILERS names no MPI that has the standard ABI")
endif()
