# The cases of limits.c, each in the surroundings that it needs.
function(limit_test name)
  farside_job_test(shmem.${name} PROGRAM shmem_limits ARGS ${name} ${ARGN})
endfunction()

limit_test(heap_grows_by_itself PES 3 WAYS direct agent ${one_way_each} LABELS no-tsan)
limit_test(an_idle_pe_is_small PES 2 8 WAYS direct agent LABELS no-sanitizer)
limit_test(everybody_meets_everybody PES 13 WAYS ${local_ways})
limit_test(everybody_meets_everybody PES 256 WAYS direct LABELS no-sanitizer)
limit_test(first_use_needs_no_help PES 4 WAYS direct LABELS no-sanitizer)
limit_test(first_use_needs_no_help PES 65 WAYS direct LABELS no-sanitizer)
limit_test(crowded_pes_give_way PES 16 WAYS direct agent LABELS no-sanitizer)

# Each PE takes 4 GiB. One is enough for this face's arithmetic; tests/rma has that of the ways.
limit_test(past_32_bits PES 1 WAYS direct TIMEOUT 300 LABELS no-sanitizer)
if(FARSIDE_TEST_EVERYTHING)
  limit_test(everybody_meets_everybody PES 256 WAYS agent LABELS no-sanitizer)
  limit_test(past_32_bits PES 2 WAYS direct agent TIMEOUT 300 LABELS no-sanitizer)
endif()

set(limits $<TARGET_FILE:shmem_limits>)
farside_test(shmem.unused_pes_cost_nothing LABELS direct no-sanitizer
  COMMAND sh -c "ulimit -n 200 && exec \"$@\"" sh ${oshrun} -n 130 ${limits} unused_pes_cost_nothing)
set(job ${oshrun} -n 40 ${limits} jobs_share_a_limit)
farside_test(shmem.jobs_share_a_limit LABELS direct no-sanitizer
  COMMAND sh -c "ulimit -n 110 && exec \"$@\"" sh ${job} ${job} ${job})
# The descriptors that other tests have in flight would count against these low limits.
foreach(name shmem.unused_pes_cost_nothing shmem.jobs_share_a_limit)
  if(TEST ${name})
    set_tests_properties(${name} PROPERTIES RUN_SERIAL ON)
  endif()
endforeach()
foreach(way direct agent)
  farside_test(shmem.ulimit_v.${way} ENV ${way_${way}} LABELS ${way} no-sanitizer
    COMMAND sh -c "ulimit -v 1000000 && exec \"$@\"" sh ${oshrun} -n 2 ${limits} heap_runs_out)
  farside_test(shmem.small_dev_shm.${way} ENV ${way_${way}} LABELS ${way} no-tsan
    COMMAND ${here}/small-dev-shm ${oshrun} -n 2 ${limits} more_than_dev_shm_holds)
endforeach()
