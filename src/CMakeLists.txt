# Each folder is an object library, farside_FOLDER, which the tools and unit tests can link too.
set(parts)
set(objects)
foreach(folder base boot memory transport core net progress rma collective gpu job shmem nvshmem)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.c)
  list(FILTER sources EXCLUDE REGEX "/(hook|ofi|tcp|ucx)/[^/]*$")
  add_library(farside_${folder} OBJECT ${sources})
  target_link_libraries(farside_${folder} PUBLIC farside_source)
  # No link-time optimisation, because the static library is made from machine code.
  target_compile_options(farside_${folder} PRIVATE -fno-semantic-interposition ${no_plt}
    -ffp-contract=off -fno-lto)
  set_target_properties(farside_${folder} PROPERTIES
    POSITION_INDEPENDENT_CODE ON C_VISIBILITY_PRESET hidden)
  list(APPEND parts farside_${folder})
  list(APPEND objects $<TARGET_OBJECTS:farside_${folder}>)
endforeach()

# libpmix is loaded at run time. Only its headers are needed here.
find_path(PMIX_INCLUDE_DIR pmix.h DOC "The headers of PMIx, for starting under mpirun and Slurm"
  PATHS /usr/lib/${CMAKE_LIBRARY_ARCHITECTURE}/pmix2/include)
if(PMIX_INCLUDE_DIR)
  # Headers that are too old for the client must not fail the whole build.
  set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)
  try_compile(pmix_compiles ${CMAKE_CURRENT_BINARY_DIR}/pmix ${CMAKE_CURRENT_SOURCE_DIR}/boot/pmix.c
    CMAKE_FLAGS "-DINCLUDE_DIRECTORIES=${PROJECT_SOURCE_DIR}/include;${CMAKE_CURRENT_SOURCE_DIR};${PMIX_INCLUDE_DIR}"
    COMPILE_DEFINITIONS -D_GNU_SOURCE -DPMIX_LIBRARY=__FILE__ -Werror=implicit-function-declaration)
  unset(CMAKE_TRY_COMPILE_TARGET_TYPE)
endif()
if(PMIX_INCLUDE_DIR AND pmix_compiles)
  target_include_directories(farside_boot SYSTEM PRIVATE ${PMIX_INCLUDE_DIR})
  target_compile_definitions(farside_boot PRIVATE PMIX_LIBRARY="libpmix.so.2")
else()
  message(STATUS "No headers of PMIx, or too old ones: jobs will not start under mpirun or srun --mpi=pmix")
endif()

# So is libdw.
add_library(farside_libdw INTERFACE)
find_path(LIBDW_INCLUDE_DIR elfutils/libdw.h DOC "The headers of libdw, for naming source lines")
if(LIBDW_INCLUDE_DIR)
  target_include_directories(farside_libdw SYSTEM INTERFACE ${LIBDW_INCLUDE_DIR})
  target_compile_definitions(farside_libdw INTERFACE LIBDW_LIBRARY="libdw.so.1")
else()
  message(STATUS "No headers of libdw: calls will be named by their offsets, not by their lines")
endif()

# So is hwloc, of version 2.1 or later.
add_library(farside_hwloc INTERFACE)
find_path(HWLOC_INCLUDE_DIR hwloc.h DOC "The headers of hwloc, for binding PEs to cores")
if(HWLOC_INCLUDE_DIR)
  file(STRINGS ${HWLOC_INCLUDE_DIR}/hwloc.h hwloc_is_recent REGEX hwloc_topology_set_components)
endif()
if(hwloc_is_recent)
  target_include_directories(farside_hwloc SYSTEM INTERFACE ${HWLOC_INCLUDE_DIR})
  target_compile_definitions(farside_hwloc INTERFACE HWLOC_LIBRARY="libhwloc.so.15")
else()
  message(STATUS "No headers of hwloc 2.1 or later: oshrun will not bind PEs to cores, and all cards will seem equally near")
endif()
target_link_libraries(farside_base PRIVATE farside_hwloc)
target_link_libraries(farside_collective PRIVATE farside_hwloc)
target_link_libraries(farside_transport PRIVATE farside_hwloc)

include(device/Kernels.cmake)

set(exports ${PROJECT_SOURCE_DIR}/cmake/libfarside.map)
# The stand-ins for other libraries' calls need the dynamic linker, so the archive has none.
add_library(farside SHARED memory/hook/shared_stack.c memory/hook/verbs_fork.c)
target_link_libraries(farside PRIVATE ${parts})
# Never unloaded, because thread destructors and fork handlers point into it.
target_link_options(farside PRIVATE LINKER:-Bsymbolic-functions LINKER:-z,nodelete
  LINKER:--version-script=${exports})
set_target_properties(farside PROPERTIES
  VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR} LINK_DEPENDS ${exports})

# The archive holds one object, so that its internal names can be local to it, and so that a program
# gets the constructors, which nothing calls.
set(layout ${PROJECT_SOURCE_DIR}/cmake/archive.ld)
add_custom_command(OUTPUT farside.o
  COMMAND ${CMAKE_LINKER} -r -T ${layout} -o farside.o ${objects}
  COMMAND ${CMAKE_OBJCOPY} --localize-hidden farside.o
  DEPENDS ${parts} ${objects} ${layout} COMMAND_EXPAND_LISTS VERBATIM)
add_library(farside_static STATIC ${CMAKE_CURRENT_BINARY_DIR}/farside.o)
target_link_libraries(farside_static INTERFACE -pthread ${CMAKE_DL_LIBS})
# A program finds the modules along its run-time path.
target_link_options(farside_static INTERFACE LINKER:-rpath,$<TARGET_FILE_DIR:Farside::static>)
set_target_properties(farside_static PROPERTIES OUTPUT_NAME farside LINKER_LANGUAGE C
  ARCHIVE_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY})

foreach(library farside farside_static)
  target_include_directories(${library} INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
endforeach()

# farside_module(NAME SOURCE ...) makes lib/farside/NAME.so, which is loaded only when it is needed.
function(farside_module name)
  add_library(farside_${name} MODULE ${ARGN})
  target_link_libraries(farside_${name} PRIVATE farside_source)
  set_target_properties(farside_${name} PROPERTIES PREFIX "" OUTPUT_NAME ${name}
    LIBRARY_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/farside)
  add_dependencies(farside farside_${name})
  add_dependencies(farside_static farside_${name})
  install(TARGETS farside_${name} LIBRARY DESTINATION lib/farside)
endfunction()

# The CUDA driver calls this module when it starts, which is how the library hears of that.
farside_module(cuda_hook memory/hook/cuda_hook.c)

# The checker, lazy mode and the profiler.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS inspect/*.c)
set(exports ${PROJECT_SOURCE_DIR}/cmake/inspect.map)
farside_module(inspect ${sources})
target_link_libraries(farside_inspect PRIVATE farside_libdw)
target_compile_options(farside_inspect PRIVATE -fno-semantic-interposition ${no_plt})
target_link_options(farside_inspect PRIVATE LINKER:--version-script=${exports})
# A call that job/inspect.h does not list fails to link. Sanitizers leave names of their own undefined.
if(NOT FARSIDE_SANITIZE)
  target_link_options(farside_inspect PRIVATE LINKER:--no-undefined)
endif()
set_target_properties(farside_inspect PROPERTIES C_VISIBILITY_PRESET hidden LINK_DEPENDS ${exports})

# The profile's page is compiled in, as a list of its bytes.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS inspect/profile/page.html)
file(READ inspect/profile/page.html page HEX)
string(REGEX REPLACE "(..)" "0x\\1," page "${page}")
file(GENERATE OUTPUT ${CMAKE_CURRENT_BINARY_DIR}/generated/profile_page.inc CONTENT "${page}\n")
target_include_directories(farside_inspect PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/generated)

file(GLOB sources CONFIGURE_DEPENDS transport/tcp/*.c)
farside_module(tcp ${sources})
set_target_properties(farside_tcp PROPERTIES C_VISIBILITY_PRESET hidden)

# Another network's module is built if its library's header is found.
function(farside_network_module name header)
  find_path(FARSIDE_${name}_INCLUDE_DIR ${header})
  file(GLOB sources CONFIGURE_DEPENDS transport/${name}/*.c)
  set(libraries)
  foreach(library ${ARGN})
    find_library(FARSIDE_${library}_LIBRARY ${library})
    list(APPEND libraries ${FARSIDE_${library}_LIBRARY})
  endforeach()
  if(NOT FARSIDE_${name}_INCLUDE_DIR OR libraries MATCHES NOTFOUND)
    message(STATUS "No ${header}: the ${name} transport is left out")
    return()
  endif()
  farside_module(${name} ${sources} base/environment.c)
  target_include_directories(farside_${name} SYSTEM PRIVATE ${FARSIDE_${name}_INCLUDE_DIR})
  target_link_libraries(farside_${name} PRIVATE ${libraries})
  set_target_properties(farside_${name} PROPERTIES
    C_VISIBILITY_PRESET hidden INSTALL_RPATH_USE_LINK_PATH ON)
endfunction()

farside_network_module(ofi rdma/fabric.h fabric)
farside_network_module(ucx ucp/api/ucp.h ucp ucs)
