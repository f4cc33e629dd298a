# The programs in bin/.

# An archive, so that each tool takes only the files that it calls, and none that adopt memory.
add_library(farside_parts STATIC)
foreach(folder base boot memory transport core net progress rma collective gpu job)
  target_sources(farside_parts PRIVATE $<TARGET_OBJECTS:farside_${folder}>)
endforeach()
target_link_libraries(farside_parts INTERFACE farside_source)

function(farside_tool name folder)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.c)
  add_executable(${name} ${sources})
  target_link_libraries(${name} PRIVATE farside_parts ${ARGN})
endfunction()

farside_tool(oshrun oshrun farside_hwloc farside_libdw)
file(GLOB site_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/inspect/source/*.c)
target_sources(oshrun PRIVATE programs.c ${site_sources})
farside_tool(farside_command farside farside_hwloc)
target_sources(farside_command PRIVATE programs.c)
set_target_properties(farside_command PROPERTIES OUTPUT_NAME farside)

function(farside_compiler_wrapper name setting variable)
  farside_tool(${name} oshcc)
  add_dependencies(${name} farside)
  target_compile_definitions(${name} PRIVATE COMPILER_SETTING=${setting}
    COMPILER_VARIABLE="${variable}")
  if(FARSIDE_SANITIZE)
    target_compile_definitions(${name} PRIVATE SANITIZE_FLAG="-fsanitize=${FARSIDE_SANITIZE}")
  endif()
endfunction()
farside_compiler_wrapper(oshcc c_compiler FARSIDE_CC)
farside_compiler_wrapper(oshc++ cxx_compiler FARSIDE_CXX)
farside_compiler_wrapper(oshfort fortran_compiler FARSIDE_FC)
