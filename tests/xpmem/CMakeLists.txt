# XPMEM, on a double of its library. The programs also run on the real one, if that is found instead.
add_library(xpmem_double SHARED double.c)
target_include_directories(xpmem_double PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_compile_definitions(xpmem_double PRIVATE _GNU_SOURCE)
set_target_properties(xpmem_double PROPERTIES OUTPUT_NAME xpmem SOVERSION 0
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
set(doubled FARSIDE_XPMEM=on LD_LIBRARY_PATH=${CMAKE_CURRENT_BINARY_DIR})

farside_test_program(xpmem_regions regions.c $<TARGET_OBJECTS:support_world>)
farside_test_program(xpmem_statics statics.c)
foreach(program xpmem_regions xpmem_statics)
  target_link_libraries(${program} PRIVATE ${CMAKE_DL_LIBS})
  add_dependencies(${program} xpmem_double)
endforeach()

foreach(case any_memory attach_again mixed refused forks unmapped read_only)
  farside_test(xpmem.${case} COMMAND xpmem_regions ${case} ENV ${doubled} LABELS direct TIMEOUT 60)
endforeach()
# The thread sanitizer chooses where attachments go, and may map its own memory in a dead one's place.
farside_test(xpmem.death COMMAND xpmem_regions death ENV ${doubled} LABELS direct no-tsan TIMEOUT 60)
farside_test(xpmem.turned_off COMMAND xpmem_regions without
  ENV ${doubled} FARSIDE_XPMEM=off LABELS direct TIMEOUT 60)
farside_test(xpmem.no_device COMMAND xpmem_regions without
  ENV ${doubled} XPMEM_DOUBLE_HAS_NO_DEVICE=1 LABELS direct TIMEOUT 60)
farside_job_test(xpmem.statics PROGRAM xpmem_statics PES 3 WAYS direct
  ENV ${doubled} FARSIDE_ADOPT=never)

farside_test(xpmem.info.yes COMMAND farside_command info ENV ${doubled} LABELS no-sanitizer)
farside_test(xpmem.info.no COMMAND farside_command info
  ENV ${doubled} XPMEM_DOUBLE_HAS_NO_DEVICE=1 LABELS no-sanitizer)
set_tests_properties(xpmem.info.yes PROPERTIES PASS_REGULAR_EXPRESSION "XPMEM +yes")
set_tests_properties(xpmem.info.no PROPERTIES PASS_REGULAR_EXPRESSION "XPMEM +no: /dev/xpmem")
