# The network, on loopback: real providers, and shims that make them behave as others may.
add_library(network_troupe OBJECT troupe.c)
target_include_directories(network_troupe PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(network_troupe PRIVATE farside_source)
foreach(program traffic manners deaths strangers mishaps choice)
  farside_test_program(network_${program} ${program}.c $<TARGET_OBJECTS:network_troupe>)
endforeach()

add_executable(network_ranking ranking.c)
target_include_directories(network_ranking PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(network_ranking PRIVATE farside_base farside_transport)
farside_test(network.ranking COMMAND network_ranking LABELS network)

# network_test(NAME NEEDS module ... RUN program argument ... [ENV ...])
function(network_test name)
  cmake_parse_arguments(PARSE_ARGV 1 network "" "" "NEEDS;RUN;ENV;LABELS")
  set(command ${network_RUN})
  if(NOT IS_ABSOLUTE "${command}")
    string(PREPEND command network_)
  endif()
  foreach(module ${network_NEEDS})
    if(NOT TARGET farside_${module})
      set(command sh -c "echo 'skipped: the ${module} module is not built' && exit 77")
    endif()
  endforeach()
  farside_test(network.${name} COMMAND ${command} ENV ${network_ENV}
    LABELS network ${network_LABELS})
endfunction()

function(network_shim name module)
  add_library(network_${name} MODULE ${name}.c)
  target_include_directories(network_${name} PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  target_include_directories(network_${name} SYSTEM PRIVATE ${FARSIDE_${module}_INCLUDE_DIR})
  target_link_libraries(network_${name} PRIVATE farside_source)
  set_target_properties(network_${name} PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
endfunction()

# Modules are found beside the library, so a copy of it has other modules, or none.
set(here ${CMAKE_CURRENT_BINARY_DIR})
set(copies ${here}/unruly/libfarside.so.${PROJECT_VERSION_MAJOR}
           ${here}/bare/libfarside.so.${PROJECT_VERSION_MAJOR})
foreach(copy ${copies})
  add_custom_command(OUTPUT ${copy} DEPENDS farside
    COMMAND ${CMAKE_COMMAND} -E copy $<TARGET_FILE:farside> ${copy})
endforeach()
add_custom_target(network_copies ALL DEPENDS ${copies})
file(WRITE ${here}/no_fabric/libfabric.so.1 "")
file(WRITE ${here}/no_ucx/libucp.so.0 "")
target_compile_definitions(network_mishaps PRIVATE UNRULY_MODULE="${here}/unruly/farside/ofi.so")

if(TARGET farside_ofi)
  network_shim(strict_ofi ofi)
  network_shim(unruly ofi)
  target_compile_definitions(network_unruly PRIVATE REAL_MODULE="$<TARGET_FILE:farside_ofi>")
  set_target_properties(network_unruly PROPERTIES
    PREFIX "" OUTPUT_NAME ofi LIBRARY_OUTPUT_DIRECTORY ${here}/unruly/farside)
endif()
if(TARGET farside_ucx)
  network_shim(fickle_ucx ucx)
endif()

# The default provider is net in libfabric 1.17, and tcp later.
set(ofi NEEDS ofi ENV FARSIDE_TRANSPORT=ofi)
set(rxm ${ofi} PROVIDER_IS_OPTIONAL=1)
# With no leaks overlooked, so that one of the module's own would show.
set(sockets ${ofi} FI_PROVIDER=sockets PROVIDER_IS_OPTIONAL=1 LSAN_OPTIONS=print_suppressions=0)
set(rxd ${ofi} FI_PROVIDER=udp,ofi_rxd PROVIDER_IS_OPTIONAL=1)
set(ucx NEEDS ucx ENV FARSIDE_TRANSPORT=ucx UCX_TLS=tcp,self)
set(unruly ${ofi} LD_LIBRARY_PATH=${here}/unruly)
set(strict ${ofi} LD_PRELOAD=${here}/libnetwork_strict_ofi.so)

foreach(net ofi rxm ucx)
  network_test(traffic.${net} RUN traffic ${${net}})
  network_test(manners.${net} RUN manners ${${net}})
  network_test(strangers.${net} RUN strangers ${${net}})
  network_test(flooded.${net} RUN deaths flooded ${${net}})
  network_test(killed.${net} RUN deaths killed ${${net}})
endforeach()
# Set apart, since the semicolon would not survive a function's arguments.
foreach(test traffic manners strangers flooded killed)
  set_property(TEST network.${test}.rxm APPEND PROPERTY ENVIRONMENT "FI_PROVIDER=tcp\\;ofi_rxm")
endforeach()
foreach(net ofi ucx)
  network_test(stopped.${net} RUN deaths stopped ${${net}})
  network_test(silent.${net} RUN deaths silent ${${net}})
endforeach()
foreach(net sockets rxd unruly)
  network_test(traffic.${net} RUN traffic briefly ${${net}})
endforeach()
network_test(manners.sockets RUN manners ${sockets})
network_test(manners.ucx_defaults RUN manners NEEDS ucx ENV FARSIDE_TRANSPORT=ucx)
network_test(manners.inside_mpi RUN ${CMAKE_CURRENT_SOURCE_DIR}/inside-mpi ${PROJECT_BINARY_DIR}
  LABELS no-sanitizer ${ucx})
network_test(traffic.fickle_ucx RUN traffic briefly ${ucx}
  LD_PRELOAD=${here}/libnetwork_fickle_ucx.so)
network_test(withdrawal RUN mishaps withdrawal ${unruly})
network_test(loss RUN mishaps loss ${unruly})

# Each mode both with and without the others that it meets in the module.
set(like_verbs local,virt_addr,allocated,prov_key,context)
set(like_efa local,virt_addr,allocated,prov_key,context2,no_descriptor,no_inject)
set(like_cxi endpoint,allocated,small_transfers)
set(all_modes local,virt_addr,allocated,prov_key,endpoint,context2)
set(without_rma no_rma,local)
set(without_pinning no_pinning)
foreach(demands like_verbs like_efa like_cxi all_modes without_rma without_pinning)
  network_test(traffic.${demands} RUN traffic briefly ${strict} STRICT_OFI=${${demands}})
endforeach()
foreach(flaw prefix raw_keys datagrams)
  network_test(unfit.${flaw} RUN choice refused "has no provider" ${strict} STRICT_OFI=unfit_${flaw})
endforeach()
network_test(unfit.efa_direct RUN choice refused "has no provider" ${strict} STRICT_OFI=unfit_efa)

set(both NEEDS ofi ucx)
network_test(choice.one_node RUN choice none ENV FARSIDE_TRANSPORT=ofi)
network_test(choice.automatic RUN choice ofi ${both})
network_test(choice.one_asks RUN choice ucx 1:FARSIDE_TRANSPORT=ucx ${both})
network_test(choice.one_lacks_a_provider RUN choice ucx 1:FI_PROVIDER=absent ${both})
network_test(choice.no_libfabric RUN choice ucx ${both} ENV LD_LIBRARY_PATH=${here}/no_fabric)
network_test(refusal.disagreement RUN choice refused 0:FARSIDE_TRANSPORT=ofi 1:FARSIDE_TRANSPORT=ucx
  "ofi on process 0" "ucx on process 1")
network_test(refusal.provider RUN choice refused 1:FI_PROVIDER=absent FI_PROVIDER=absent ${ofi})
network_test(refusal.providers_differ RUN choice refused 1:FI_PROVIDER=sockets "no network" ${ofi})
network_test(refusal.ucx_transports RUN choice refused UCX_TLS=self ${ucx} UCX_TLS=self)
network_test(refusal.interface RUN choice refused "Tried ofi" "Tried ucx" FARSIDE_INTERFACE=absent0
  ${both} ENV FARSIDE_INTERFACE=absent0)
network_test(refusal.no_libfabric RUN choice refused "install libfabric" ${ofi}
  LD_LIBRARY_PATH=${here}/no_fabric)
network_test(refusal.no_ucx RUN choice refused "install UCX" ${ucx} LD_LIBRARY_PATH=${here}/no_ucx)
network_test(refusal.no_modules RUN choice refused libfabric-dev libucx-dev
  ENV LD_LIBRARY_PATH=${here}/bare)
