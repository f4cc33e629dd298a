# Jobs that are judged by their exit status and by what they print.

# outcome_test(NAME PES n RUN program argument... STATUS status [LINES count pattern ...] ...)
function(outcome_test name)
  cmake_parse_arguments(PARSE_ARGV 1 job "" "PES;STATUS" "RUN;LINES;ENV;WAYS")
  list(POP_FRONT job_RUN program)
  if(NOT job_WAYS)
    set(job_WAYS direct agent)
  endif()
  foreach(way ${job_WAYS})
    string(SUBSTRING ${way} 0 3 module)
    if(way IN_LIST network_ways AND NOT TARGET farside_${module})
      continue()
    endif()
    farside_test(shmem.${name}.${way} ENV ${way_${way}} ${job_ENV} LABELS ${way} TIMEOUT 30
      COMMAND ${here}/expect ${job_STATUS} ${job_LINES} 0 "\\.c:[0-9]+: "
              -- ${oshrun} -n ${job_PES} $<TARGET_FILE:shmem_${program}> ${job_RUN})
  endforeach()
endfunction()

foreach(name plain nested repeated start_pes_needs_no_finalize init_needs_no_finalize
             handlers_come_before_finalizing)
  farside_job_test(shmem.${name} PROGRAM shmem_lifetime ARGS ${name} PES 1 3 WAYS direct agent)
  farside_test(shmem.${name}.alone COMMAND shmem_lifetime ${name})
endforeach()
foreach(name repeated init_needs_no_finalize handlers_come_before_finalizing)
  farside_job_test(shmem.${name} PROGRAM shmem_lifetime ARGS ${name} PES 3 WAYS ${one_way_each})
endforeach()

function(ending name status)
  outcome_test(${name} PES 4 RUN lifetime ${name} STATUS ${status} LINES ${ARGN})
endfunction()
set(some_ways direct agent ${one_way_each})
ending(start_pes_keeps_the_status 5 3 "^PE . read 1$" 3 . WAYS ${some_ways})
ending(start_pes_fails_while_others_wait 5 1 "PE 1.*status 5" 1 . WAYS direct)
ending(status_after_finalize 5 0 finaliz)
ending(global_exit 42 4 "^last words of PE" WAYS ${some_ways})
ending(global_exit_with_success 0 4 "^last words of PE" 4 .)
ending(global_exit_while_others_compute 42)
ending(global_exit_while_a_thread_reads 42 WAYS direct)
ending(killed 137 1 "PE 2 was killed by SIGKILL" WAYS ${some_ways})
ending(crashed 134 1 "PE 2 was killed by SIGABRT")
ending(not_finalized 1 1 "shmem_barrier_all: PE 2 exited with status 0 without finaliz" WAYS ${some_ways})
ending(leaves_before_a_team_is_made 1 1 "shmem_barrier: PE 2 exited with status 0" WAYS ${some_ways})
# More than 8 PEs of a node meet in another way.
outcome_test(finalized_too_soon PES 10 RUN lifetime finalized_too_soon STATUS 1 WAYS direct
  LINES 1 "shmem_team_sync: PE 2 is finalizing")
ending(failed_without_finalize 5 1 "PE 2")

foreach(name closed_descriptors cancelled_waiter)
  farside_job_test(shmem.${name} PROGRAM shmem_process ARGS ${name} PES 3 WAYS ${some_ways})
endforeach()
farside_job_test(shmem.small_stack PROGRAM shmem_process ARGS small_stack PES 3
  WAYS direct agent ofi1 ucx1 LABELS no-sanitizer)
outcome_test(exit_handler_cleans_up PES 3 RUN process exit_handler_cleans_up STATUS 42
  LINES 1 "handler has finished" WAYS ${some_ways})

outcome_test(held PES 2 RUN process held STATUS failure ENV FARSIDE_TIMEOUT=1 WAYS ofi1
  LINES 1 "process 1 .*silent.*FARSIDE_TIMEOUT")

function(mistake name call cause)
  outcome_test(mistake.${name} PES 3 RUN mistakes one ${name} STATUS failure
    LINES 1 "PE 1.*${call}.*(${cause})" 1 shmem_)
endfunction()
mistake(pe_too_high shmem_long_p "PE 3")
mistake(pe_negative shmem_getmem "PE -1")
mistake(pe_outside_team shmem_ctx_long_atomic_inc "PE 1")
mistake(stack_address shmem_long_p "not.* symmetric")
mistake(malloc_address shmem_long_atomic_fetch_add "not.* symmetric")
mistake(null_address shmem_long_get "not.* symmetric")
mistake(constant_address shmem_long_p read-only)
mistake(relocated_address shmem_long_atomic_inc read-only)
mistake(signal_address shmem_putmem_signal "not.* symmetric")
mistake(past_the_heap shmem_long_g heap)
mistake(length_past_the_heap shmem_putmem heap)
mistake(stride_past_the_heap shmem_long_iput heap)
mistake(length_overflows shmem_long_put "heap|overflow|too ")
mistake(bad_comparison shmem_long_wait_until 99)

# However many PEs make a mistake at once, there is one message.
function(common_mistake name call cause)
  outcome_test(mistake.${name}.all PES 3 RUN mistakes all ${name} STATUS failure
    LINES 1 "PE [0-2].*${call}.*(${cause})" 1 shmem_)
endfunction()
common_mistake(pe_too_high shmem_long_p "PE 3")
common_mistake(bad_root shmem_long_broadcast 3)
common_mistake(free_of_static shmem_free "block|allocat")
common_mistake(free_inside_block shmem_free "block|allocat")
common_mistake(free_twice shmem_free "block|allocat")
common_mistake(realloc_of_freed shmem_realloc "block|allocat")

function(untimely name call)
  outcome_test(mistake.${name}.before PES 1 RUN mistakes before ${name} STATUS failure WAYS direct
    LINES 1 "${call}.*init")
  outcome_test(mistake.${name}.after PES 2 RUN mistakes after ${name} STATUS failure WAYS direct
    LINES 1 "${call}.*(init|finaliz)")
endfunction()
untimely(put_outside_job shmem_long_p)
untimely(malloc_outside_job shmem_malloc)
untimely(barrier_outside_job shmem_barrier_all)

outcome_test(slips PES 3 RUN slips STATUS 0 LINES 1 "went on" 1 . WAYS direct agent tcp1)
function(slip name call cause)
  farside_test(shmem.slips.${name}.checked LABELS direct TIMEOUT 30
    COMMAND ${here}/expect 1 1 "${call}.*: ${cause}" ${ARGN}
            -- ${oshrun} -n 2 --check $<TARGET_FILE:shmem_slips> ${name})
endfunction()
slip(odd_alignment shmem_align "the alignment 3 " 1 "went on")
slip(default_context_destroyed shmem_ctx_destroy SHMEM_CTX_DEFAULT 1 "went on")
slip(world_destroyed shmem_team_destroy "a predefined team" 1 "went on")
slip(no_such_thread_level shmem_init_thread 99 1 "went on")
slip(nothing_for_nobody shmem_long_put "PE 2 " 1 "went on")
slip(private_source shmem_long_sum_reduce "the source .* not symmetric" 1 "went on")
slip(after_finalizing shmem_free "called after shmem_finalize")

function(environment name variables pes status)
  outcome_test(environment.${name} PES ${pes} RUN lifetime take_symmetric_size ENV ${variables}
    WAYS direct STATUS ${status} LINES ${ARGN})
endfunction()
foreach(size 0 3250586 3.1M .5m 20kk 20MB 1e6 0.01g 0.00001T)
  environment(size_${size} SHMEM_SYMMETRIC_SIZE=${size} 2 0 0 .)
endforeach()
foreach(size big -1 12q nan 0x10)
  environment(size_${size} SHMEM_SYMMETRIC_SIZE=${size} 1 failure 1 SHMEM_SYMMETRIC_SIZE)
endforeach()
environment(old_size SMA_SYMMETRIC_SIZE=big 1 failure 1 SMA_SYMMETRIC_SIZE)
environment(new_size_wins "SMA_SYMMETRIC_SIZE=big;SHMEM_SYMMETRIC_SIZE=1m" 2 0 0 .)
foreach(prefix SHMEM SMA)
  environment(${prefix}_VERSION ${prefix}_VERSION= 3 0 1 "Farside ${PROJECT_VERSION}")
  environment(${prefix}_INFO ${prefix}_INFO=0 3 0 1 SHMEM_SYMMETRIC_SIZE 1 SHMEM_DEBUG)
endforeach()
environment(misspelt FARSIDE_INLIME=off 3 0 1 "FARSIDE_INLIME.*FARSIDE_INLINE")
