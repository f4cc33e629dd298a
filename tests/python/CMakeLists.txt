# The Python package. The first Python on the path may not be the one that has NumPy.
if(FARSIDE_SANITIZE)
  return()
endif()
foreach(program ${FARSIDE_PYTHON} /usr/bin/python3)
  execute_process(COMMAND ${program} -c "import sys, numpy; sys.exit(sys.version_info < (3, 11))"
    RESULT_VARIABLE status OUTPUT_QUIET ERROR_QUIET)
  if(status EQUAL 0 AND NOT python)
    set(python ${program})
  endif()
endforeach()
if(NOT TARGET farside_python OR NOT python)
  farside_skip(python "it needs Python 3.11 or later, with its headers and NumPy")
  return()
endif()

set(path PYTHONPATH=${PROJECT_BINARY_DIR}/lib/farside/python:${PROJECT_SOURCE_DIR}/tests/support
  OPENBLAS_NUM_THREADS=1 PYTHONDONTWRITEBYTECODE=1)
# python_test(NAME SCRIPT WAY [LAUNCHER ...]). Development mode checks the extension's use of memory.
function(python_test name script way)
  farside_test(python.${name} COMMAND ${ARGN} ${python} -X dev ${CMAKE_CURRENT_SOURCE_DIR}/${script}
    ${PROJECT_BINARY_DIR} ENV ${path} ${way_${way}} CMAKE=${CMAKE_COMMAND} LABELS python)
endfunction()

python_test(alone alone.py direct)
python_test(package package.py direct)
foreach(way direct tcp1)
  python_test(members.${way} members.py ${way} ${PROJECT_BINARY_DIR}/bin/oshrun -n 2)
  python_test(service.${way} service.py ${way})
  farside_test(python.block_store.${way} COMMAND ${python} ${PROJECT_SOURCE_DIR}/examples/block_store.py
    ENV ${path} ${way_${way}} LABELS python)
  set_tests_properties(python.block_store.${way} PROPERTIES
    PASS_REGULAR_EXPRESSION "from 4 workers, of which one was killed: correct"
    FAIL_REGULAR_EXPRESSION "Traceback")
endforeach()
