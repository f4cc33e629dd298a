# The operations of farside.h, as its users call them.
foreach(program model operations completions crowd locks progress huge cma read_only lists)
  farside_test_program(rma_${program} ${program}.c $<TARGET_OBJECTS:support_world>)
endforeach()
string(COMPARE NOTEQUAL "${FARSIDE_SANITIZE}" "" is_sanitized)
target_compile_definitions(rma_progress PRIVATE IS_SANITIZED=${is_sanitized})

farside_job_test(rma.model PROGRAM rma_model PES 3 ARGS 1 $<IF:${is_sanitized},60,300>)
farside_job_test(rma.operations PROGRAM rma_operations PES 3 WAYS ${core_ways})
farside_job_test(rma.read_only PROGRAM rma_read_only PES 2 WAYS direct agent tcp1 ofi1)
farside_job_test(rma.lists PROGRAM rma_lists PES 2 WAYS direct agent tcp1 ofi1)
farside_job_test(rma.completions PROGRAM rma_completions PES 1 3 WAYS ${core_ways})
farside_job_test(rma.progress PROGRAM rma_progress PES 2 3 WAYS ${core_ways})
farside_job_test(rma.locks PROGRAM rma_locks PES 2 3 WAYS ${core_ways})
# The leak sanitizer needs ptrace, which this test denies.
farside_job_test(rma.cma PROGRAM rma_cma PES 2 WAYS direct LABELS no-tsan TIMEOUT 60
  ENV ASAN_OPTIONS=detect_leaks=0)
farside_job_test(rma.huge PROGRAM rma_huge PES 1 WAYS direct agent LABELS no-sanitizer)
farside_job_test(rma.crowd PROGRAM rma_crowd PES 2 ARGS 200000 WAYS ${core_ways})
farside_job_test(rma.crowd.ten_million PROGRAM rma_crowd PES 1 ARGS 10000000 WAYS direct agent
  LABELS no-tsan)
farside_job_test(example.work_queue PROGRAM work_queue PES 1 4)
foreach(unit batches lanes)
  farside_unit_test(${unit} SOURCES ${unit}.c FOLDERS base boot memory transport core net progress
    rma collective gpu job)
endforeach()
