# The cases of limits.c, each in the surroundings that it needs.
function(limit_test name)
  farside_job_test(shmem.${name} PROGRAM shmem_limits ARGS ${name} ${ARGN})
endfunction()

limit_test(heap_grows_by_itself PES 2 LABELS no-tsan)
limit_test(past_32_bits PES 2 TIMEOUT 300 LABELS no-sanitizer)
set_tests_properties(shmem.past_32_bits.direct.2 shmem.past_32_bits.agent.2
  PROPERTIES RUN_SERIAL ON)
limit_test(an_idle_pe_is_small PES 2 8 LABELS no-sanitizer)
limit_test(everybody_meets_everybody PES 13)
limit_test(everybody_meets_everybody PES 256 LABELS no-sanitizer)
limit_test(crowded_pes_give_way PES 16 LABELS no-sanitizer)

set(limits $<TARGET_FILE:shmem_limits>)
foreach(way direct agent)
  farside_test(shmem.ulimit_v.${way} ENV ${way_${way}} LABELS ${way} no-sanitizer
    COMMAND sh -c "ulimit -v 1000000 && exec \"$@\"" sh ${oshrun} -n 2 ${limits} heap_runs_out)
  farside_test(shmem.small_dev_shm.${way} ENV ${way_${way}} LABELS ${way} no-tsan
    COMMAND ${here}/small-dev-shm ${oshrun} -n 2 ${limits} more_than_dev_shm_holds)
endforeach()
