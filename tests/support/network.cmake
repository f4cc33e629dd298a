# For the suites that run over the network, on loopback.
get_filename_component(suite_name ${CMAKE_CURRENT_SOURCE_DIR} NAME)
set(here ${CMAKE_CURRENT_BINARY_DIR})

function(network_programs)
  foreach(program ${ARGN})
    farside_test_program(${suite_name}_${program} ${program}.c $<TARGET_OBJECTS:support_troupe>)
  endforeach()
endfunction()

# Modules are found beside the library, so a copy of it in FOLDER has other modules, or none.
function(network_copy_library folder)
  set(copy ${here}/${folder}/libfarside.so.${PROJECT_VERSION_MAJOR})
  add_custom_command(OUTPUT ${copy} DEPENDS farside
    COMMAND ${CMAKE_COMMAND} -E copy $<TARGET_FILE:farside> ${copy})
  add_custom_target(${suite_name}_${folder}_library ALL DEPENDS ${copy})
endfunction()

function(network_shim name module)
  add_library(${suite_name}_${name} MODULE ${name}.c)
  target_include_directories(${suite_name}_${name} PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  target_include_directories(${suite_name}_${name} SYSTEM PRIVATE ${FARSIDE_${module}_INCLUDE_DIR})
  target_link_libraries(${suite_name}_${name} PRIVATE farside_source)
  set_target_properties(${suite_name}_${name} PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
endfunction()

# network_test(NAME NEEDS module ... RUN program argument ... [ENV ...])
function(network_test name)
  cmake_parse_arguments(PARSE_ARGV 1 network "" "" "NEEDS;RUN;ENV;LABELS")
  set(command ${network_RUN})
  if(NOT command MATCHES "^[/$]")
    string(PREPEND command ${suite_name}_)
  endif()
  foreach(module ${network_NEEDS})
    if(NOT TARGET farside_${module})
      set(command sh -c "echo 'skipped: the ${module} module is not built' && exit 77")
    endif()
  endforeach()
  farside_test(${suite_name}.${name} COMMAND ${command} ENV ${network_ENV}
    LABELS network ${network_LABELS})
endfunction()

set(tcp ENV FARSIDE_TRANSPORT=tcp)
# The default provider is net in libfabric 1.17, and tcp later.
set(ofi NEEDS ofi ENV FARSIDE_TRANSPORT=ofi)
set(rxm ${ofi} PROVIDER_IS_OPTIONAL=1)
# With no leaks overlooked, so that one of the module's own would show.
set(sockets ${ofi} FI_PROVIDER=sockets PROVIDER_IS_OPTIONAL=1 LSAN_OPTIONS=print_suppressions=0)
set(rxd ${ofi} FI_PROVIDER=udp,ofi_rxd PROVIDER_IS_OPTIONAL=1)
set(ucx NEEDS ucx ENV FARSIDE_TRANSPORT=ucx UCX_TLS=tcp,self)

# The semicolon would not survive a function's arguments.
function(network_use_rxm)
  foreach(test ${ARGN})
    set_property(TEST ${suite_name}.${test}.rxm APPEND PROPERTY ENVIRONMENT "FI_PROVIDER=tcp\\;ofi_rxm")
  endforeach()
endfunction()
