# Lazy mode: it exposes mistakes, and correct programs still finish.
farside_test_program(lazy_bugs bugs.c)
farside_test_program(lazy_patience patience.c)
farside_test_program(lazy_outstanding outstanding.c)

farside_test(lazy.exposure ENV PYTHONPATH=${PROJECT_SOURCE_DIR}/tests/support
  COMMAND python3 -B ${CMAKE_CURRENT_SOURCE_DIR}/exposure.py ${PROJECT_BINARY_DIR})
farside_job_test(lazy.patience PROGRAM lazy_patience PES 2 WAYS direct ofi1 ENV FARSIDE_LAZY=1)
farside_job_test(lazy.outstanding PROGRAM lazy_outstanding PES 2 WAYS direct ENV FARSIDE_LAZY=1
  LABELS no-sanitizer)
foreach(example ring hash_table work_queue)
  farside_job_test(lazy.${example} PROGRAM ${example} PES 3 WAYS direct ENV FARSIDE_LAZY=2)
endforeach()
farside_job_test(lazy.stencil PROGRAM stencil ARGS 51 PES 3 WAYS agent ENV FARSIDE_LAZY=3)
farside_job_test(lazy.model PROGRAM rma_model PES 3 ARGS 1 60 WAYS direct ENV FARSIDE_LAZY=4)
farside_job_test(lazy.completions PROGRAM rma_completions PES 2 WAYS direct ENV FARSIDE_LAZY=5)
farside_job_test(lazy.lists PROGRAM rma_lists PES 2 WAYS direct ENV FARSIDE_LAZY=7)
farside_job_test(lazy.signals PROGRAM shmem_signals PES 3 WAYS agent ENV FARSIDE_LAZY=6)
