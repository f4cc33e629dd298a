# The network modules and their choice: real providers, and shims that make them behave as others may.
include(../support/network.cmake)
network_programs(manners strangers choice)

add_executable(transport_ranking ranking.c)
target_include_directories(transport_ranking PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(transport_ranking PRIVATE farside_parts)
farside_test(transport.ranking COMMAND transport_ranking LABELS network)

add_executable(transport_packing packing.c)
target_include_directories(transport_packing PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(transport_packing PRIVATE farside_parts)
farside_test(transport.packing COMMAND transport_packing LABELS network)

# A program that loads one module by itself.
function(module_program module)
  set(program transport_${module}_module)
  farside_test_program(${program} ${module}_module.c)
  target_include_directories(${program} SYSTEM PRIVATE ${FARSIDE_${module}_INCLUDE_DIR})
  target_include_directories(${program} PRIVATE ${PROJECT_SOURCE_DIR}/src)
  target_compile_definitions(${program} PRIVATE MODULE="$<TARGET_FILE:farside_${module}>")
  target_link_libraries(${program} PRIVATE ${CMAKE_DL_LIBS})
  set_target_properties(${program} PROPERTIES ENABLE_EXPORTS ON)
endfunction()

module_program(tcp)
farside_test(transport.tcp_module COMMAND transport_tcp_module LABELS network)

add_executable(transport_cards cards.c)
target_include_directories(transport_cards PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(transport_cards PRIVATE farside_parts farside_hwloc)
farside_test(transport.cards COMMAND transport_cards LABELS network)

foreach(host plain mpi)
  add_executable(transport_variables_${host} variables.c)
  target_include_directories(transport_variables_${host} PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  target_link_libraries(transport_variables_${host} PRIVATE farside_parts)
  network_test(variables.${host} RUN variables_${host} NEEDS ofi ucx LABELS no-sanitizer
    ENV LD_LIBRARY_PATH=$<TARGET_FILE_DIR:farside>)
endforeach()
target_compile_definitions(transport_variables_mpi PRIVATE WITH_MPI)
set_target_properties(transport_variables_mpi PROPERTIES ENABLE_EXPORTS ON)

network_copy_library(bare)
file(WRITE ${here}/no_fabric/libfabric.so.1 "")
file(WRITE ${here}/no_ucx/libucp.so.0 "")
if(TARGET farside_ofi)
  network_shim(strict_ofi ofi)
  target_sources(transport_strict_ofi PRIVATE strict_demands.c)
  module_program(ofi)
endif()
if(TARGET farside_ucx)
  network_shim(fickle_ucx ucx)
  module_program(ucx)
endif()

set(strict ${ofi} LD_PRELOAD=${here}/libtransport_strict_ofi.so)

foreach(net tcp ofi rxm ucx)
  network_test(manners.${net} RUN manners ${${net}})
  network_test(strangers.${net} RUN strangers ${${net}})
endforeach()
network_use_rxm(manners strangers)
network_test(manners.sockets RUN manners ${sockets})
network_test(manners.ucx_defaults RUN manners NEEDS ucx ENV FARSIDE_TRANSPORT=ucx)
network_test(manners.inside_mpi RUN ${CMAKE_CURRENT_SOURCE_DIR}/inside-mpi ${PROJECT_BINARY_DIR}
  LABELS no-sanitizer ${ucx})
network_test(traffic.fickle_ucx RUN $<TARGET_FILE:net_traffic> briefly ${ucx}
  LD_PRELOAD=${here}/libtransport_fickle_ucx.so)
network_test(traffic.like_srd RUN $<TARGET_FILE:net_traffic> briefly ${ucx} FICKLE_UCX_SRD=1
  LD_PRELOAD=${here}/libtransport_fickle_ucx.so)
network_test(ofi_module.lists RUN ofi_module lists ${ofi} FI_PROVIDER=tcp,net)
network_test(ucx_module RUN ucx_module NEEDS ucx)

# Each mode both with and without the others that it meets in the module.
set(like_verbs local,virt_addr,allocated,prov_key,context,as_verbs)
set(like_efa local,virt_addr,allocated,prov_key,context2,no_descriptor,no_inject,as_efa)
set(like_cxi endpoint,allocated,small_transfers,as_cxi)
set(like_omni_path async_iov,as_psm3,emulated) # opx's mode, and psm3's descriptor
set(all_modes local,virt_addr,allocated,prov_key,endpoint,context2)
set(without_rma no_rma,local)
set(without_pinning no_pinning)
foreach(demands like_verbs like_efa like_cxi like_omni_path all_modes without_rma without_pinning)
  network_test(traffic.${demands} RUN $<TARGET_FILE:net_traffic> briefly ${strict} STRICT_OFI=${${demands}}
    FI_PROVIDER=tcp,net)
endforeach()
network_test(atomics.like_cxi RUN $<TARGET_FILE:rdma_atomics> shared ${strict} STRICT_OFI=${like_cxi}
  FI_PROVIDER=tcp,ofi_rxm)
network_test(atomics.like_verbs RUN $<TARGET_FILE:rdma_atomics> refused ${strict} STRICT_OFI=idle,as_verbs
  FI_PROVIDER=tcp,ofi_rxm)
function(provider_test demands kind)
  network_test(provider.${demands} RUN ofi_module ${kind} ${strict} STRICT_OFI=idle,${demands}
    FI_PROVIDER=tcp,net FI_CXI_RX_MATCH_MODE=hybrid FI_EFA_ENABLE_SHM_TRANSFER=0 IPATH_NO_BACKTRACE=1)
endfunction()
provider_test(as_efa stopped)
provider_test(as_efa,emulated_reads none)
provider_test(as_efa,emulated_writes none)
provider_test(as_efa,emulated_unasked none)
provider_test(as_cxi awaited)
foreach(flaw prefix raw_keys datagrams)
  network_test(unfit.${flaw} RUN choice refused "has no provider" ${strict} STRICT_OFI=unfit_${flaw})
endforeach()
network_test(unfit.efa_direct RUN choice refused "has no provider" ${strict} STRICT_OFI=unfit_efa)

set(both NEEDS ofi ucx)
network_test(choice.one_node RUN choice none ENV FARSIDE_TRANSPORT=ofi)
network_test(choice.automatic RUN choice tcp)
network_test(choice.one_asks RUN choice ucx 1:FARSIDE_TRANSPORT=ucx ${both})
network_test(choice.no_libfabric RUN choice tcp ENV LD_LIBRARY_PATH=${here}/no_fabric)
network_test(refusal.disagreement RUN choice refused 0:FARSIDE_TRANSPORT=ofi 1:FARSIDE_TRANSPORT=ucx
  "ofi on process 0" "ucx on process 1")
network_test(refusal.provider RUN choice refused 1:FI_PROVIDER=absent FI_PROVIDER=absent ${ofi})
network_test(refusal.providers_differ RUN choice refused 1:FI_PROVIDER=sockets "no network" ${ofi})
network_test(refusal.ucx_transports RUN choice refused UCX_TLS=self ${ucx} UCX_TLS=self)
network_test(refusal.ucx_segments RUN choice refused 1:UCX_TCP_RX_SEG_SIZE=64k "no network" ${ucx})
network_test(refusal.interface RUN choice refused "Tried tcp" FARSIDE_INTERFACE=absent0
  ENV FARSIDE_INTERFACE=absent0)
network_test(refusal.no_libfabric RUN choice refused "install libfabric" ${ofi}
  LD_LIBRARY_PATH=${here}/no_fabric)
network_test(refusal.no_ucx RUN choice refused "install UCX" ${ucx} LD_LIBRARY_PATH=${here}/no_ucx)
network_test(refusal.no_modules RUN choice refused farside/tcp.so ENV LD_LIBRARY_PATH=${here}/bare)
network_test(refusal.no_ofi_module RUN choice refused libfabric-dev
  ENV FARSIDE_TRANSPORT=ofi LD_LIBRARY_PATH=${here}/bare)
