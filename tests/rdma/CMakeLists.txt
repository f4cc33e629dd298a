# Transfers by a network card. CTest runs them on a mock card. make test-rdma runs the same programs
# and a few more on a verbs device, outside CTest, since a guest takes long to boot.
include(../support/network.cmake)
network_programs(card buffers rails)
target_include_directories(rdma_buffers PRIVATE ${PROJECT_SOURCE_DIR}/src)
set_target_properties(rdma_buffers PROPERTIES ENABLE_EXPORTS ON)
farside_test_program(rdma_pages pages.c)
farside_test_program(rdma_stopped_shmem stopped_shmem.c)

network_copy_library(mock)
network_shim(mock_card tcp)
target_compile_definitions(rdma_mock_card PRIVATE REAL_MODULE="$<TARGET_FILE:farside_tcp>")
set_target_properties(rdma_mock_card PROPERTIES
  PREFIX "" OUTPUT_NAME tcp LIBRARY_OUTPUT_DIRECTORY ${here}/mock/farside)
set(mock LD_LIBRARY_PATH=${here}/mock)

if(CMAKE_CROSSCOMPILING)
  farside_skip(rdma "qemu-user has no process_vm_readv for the mock card")
else()
  network_test(card RUN card ${tcp} ${mock})
  network_test(card.refused RUN card refused ${tcp} ${mock} MOCK_CARD_KEYS=1)
  network_test(card.killed RUN card killed ${tcp} ${mock})
  network_test(card.silent RUN $<TARGET_FILE:net_deaths> silent ${tcp} ${mock})
  network_test(card.resumed RUN card resumed ${tcp} ${mock})
  network_test(buffers RUN buffers counted ${tcp} ${mock})
  network_test(buffers.rendezvous RUN buffers counted ${tcp} ${mock} FARSIDE_WAY=agent)
  network_test(buffers.killed RUN buffers killed ${tcp} ${mock} FARSIDE_WAY=agent)
  set(striped ${tcp} ${mock} FARSIDE_INTERFACE=a,b)
  network_test(card.striped RUN card ${striped})
  network_test(card.striped.killed RUN card killed ${striped})
  network_test(rails.two RUN rails 2 ab,ba,ab,ba ${striped})
  network_test(rails.off RUN rails 2 a,b,a,b ${striped} FARSIDE_RAILS=1)
  network_test(rails.three RUN rails 1 abc,abc ${tcp} ${mock} FARSIDE_INTERFACE=a,b,c FARSIDE_RAILS=4)
  # A trial of cards that do not reach each other lasts a quarter of the time-out.
  network_test(rails.cut_off RUN rails 1 a,a ${tcp} ${mock} FARSIDE_INTERFACE=a,x FARSIDE_TIMEOUT=6)
  network_test(rails.apart RUN rails 2 ab,ab,ab,ab ${striped} MOCK_CARD_APART=1 FARSIDE_TIMEOUT=6)
  set(on_mock WAYS tcp1 ENV ${mock} LABELS network)
  farside_job_test(rdma.stopped.shmem PROGRAM rdma_stopped_shmem PES 2 ${on_mock})
  farside_job_test(rdma.pages PROGRAM rdma_pages PES 2 ${on_mock})
  farside_job_test(rdma.model PROGRAM rma_model PES 3 ARGS 1 60 ${on_mock})
  if(TARGET litmus_core)
    farside_job_test(rdma.litmus PROGRAM litmus_core PES 3 ${on_mock})
  endif()
endif()

if(test_mpi)
  mpi_program(rdma_stopped_mpi_${test_mpi} mpi_${test_mpi} stopped_mpi.c)
  farside_test(rdma.stopped.mpi
    COMMAND ${test_mpiexec} -n 2 ${PROJECT_BINARY_DIR}/bin/farside mpi
            $<TARGET_FILE:rdma_stopped_mpi_${test_mpi}>
    ENV ${test_mpi_settings} ${way_tcp1} ${mock} LABELS mpi network no-tsan)
endif()

set(open_mpi ${FARSIDE_MPIS})
list(FILTER open_mpi INCLUDE REGEX ^openmpi)
if(open_mpi AND TARGET farside_ofi AND TARGET farside_ucx)
  list(GET open_mpi 0 mpi)
  mpi_program(rdma_alloc_mem mpi_${mpi} alloc_mem.c)
  mpi_program(rdma_stopped_mpi mpi_${mpi} stopped_mpi.c)
  add_custom_target(rdma_tests)
  add_dependencies(rdma_tests rdma_card rdma_pages rdma_stopped_shmem rdma_stopped_mpi rdma_alloc_mem
    rdma_buffers rdma_rails net_closing net_deaths net_late oshrun farside_ofi farside_ucx farside-mpi-${mpi})
else()
  add_custom_target(rdma_tests
    COMMAND ${CMAKE_COMMAND} -E echo "These tests need libfabric, UCX and Open MPI" COMMAND false)
endif()
