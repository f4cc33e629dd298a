"""What the machine code of each doorbell, publish and completion must contain."""

from collections import namedtuple

from machine_code import (ACQUIRE, ACQUIRE_8, ACQUIRE_FENCE, ACQUIRING, FULL, FULL_BESIDE_UPDATE,
                          RELEASE, RELEASE_8, RELEASE_FENCE, RELEASING, call_of)

SOME = "some path"
EVERY = "every path"
QUICK = "every path that calls nothing"

# `functions` holds regular expressions, a space apart. With a `goal`, only paths to it count.
Rule = namedtuple("Rule", "functions paths wanted goal", defaults=[None])

UPDATE = [ACQUIRING, RELEASING]
RING = [FULL, ACQUIRE, *UPDATE]  # order_doorbell, then eventcount_disarm
ARM = [*UPDATE, FULL]

DOORBELLS = [
    Rule("ring_send", SOME, [ACQUIRING, ACQUIRE_8, RELEASE_8, RELEASE, *RING]),
    Rule("proxy_wake", SOME, RING),
    Rule("progress", EVERY, [ACQUIRING, RELEASE, *RING], call_of("syscall")),
    Rule("agent.c:run", EVERY, ARM, call_of("progress_is_due_here")),
    Rule("wait_end", EVERY, ARM, call_of("progress")),
    Rule("wait.c:step_patiently", SOME, [*ARM, *ARM]),  # stop_polling, then sleep_briefly
    Rule("queue_push", EVERY, [*UPDATE, RELEASE_8, FULL, ACQUIRE]),
    Rule("events.c:wait_and_take", SOME, [RELEASE, FULL, ACQUIRE_8]),
    Rule("node_area_wait_all node_broadcast node_fold", SOME, RING),
    Rule("word_lock_release", SOME, [call_of("far_flush"), RELEASE, ACQUIRE, *UPDATE]),
]

PUBLISHING = [
    Rule("ring_receive", SOME, [ACQUIRE_8, RELEASE_8]),
    Rule("far_queue_read", SOME, [ACQUIRE_8, *UPDATE]),
    Rule("queue_try_reserve", EVERY, [ACQUIRE_8]),
    Rule("queue_try_reserve", SOME, [ACQUIRE_8, ACQUIRE_8, RELEASE_8, *UPDATE]),
    Rule("node_area_barrier", SOME, [RELEASE_8]),
    Rule("node_area_climb", SOME, UPDATE),
    Rule("node_area_wait_for", EVERY, [ACQUIRE_8]),
    Rule("node_area_end_writing", EVERY, [RELEASE]),
    Rule("word_lock.c:tickets_wait", SOME, [ACQUIRE]),
    Rule("far_lock", SOME, [*UPDATE, ACQUIRE_8]),
    Rule("command_run", EVERY, [RELEASE_FENCE]),
    Rule("command_run_rendezvous", EVERY, [RELEASE_FENCE], call_of("rendezvous_start")),
    Rule("command_run_words", EVERY, [RELEASE_FENCE], call_of("atomic_element_update")),
    Rule("update_locked", SOME, [RELEASE_8]),
    Rule("far_fence shmem_(ctx_)?fence", QUICK, [RELEASE_FENCE]),
    Rule("rma.c:put_signal", SOME, [RELEASE_8]),
    Rule("rma.c:put_signal", SOME, [RELEASING]),
    Rule("far_get rma.c:get(_nbi)?", QUICK, [ACQUIRE_FENCE]),
    Rule("far_get_strided shmem_long_iget", SOME, [call_of("copy_strided"), ACQUIRE_FENCE]),
    Rule("transfer.c:transfer", SOME, [ACQUIRE_FENCE]),
    Rule("operation_finish", EVERY, [ACQUIRE_FENCE]),
    Rule("far_wait_signal waits.c:(wait_for|test)_one", SOME, [ACQUIRE_8]),
]

COMPLETIONS = [
    Rule("far_flush shmem_(ctx_)?quiet", QUICK, [FULL]),
    Rule("flush.c:flush_slowly shmem_(ctx_)?pe_quiet far_context_destroy", SOME, [FULL]),
    Rule("contexts_complete", EVERY, [FULL]),
    Rule("shmem_barrier", SOME, [call_of("far_barrier"), FULL]),
    Rule("far_unlock", SOME, [*UPDATE, FULL_BESIDE_UPDATE]),
    Rule("completion_report", EVERY, [FULL_BESIDE_UPDATE]),
    Rule("completion_report", SOME, [FULL]),
    Rule("executor_take", EVERY, [FULL], call_of("net_send")),
    Rule("lane_take_reply", SOME, [ACQUIRING, RELEASE_8]),
    Rule("lane_settle", SOME, [RELEASE, *UPDATE]),
    Rule("context_complete", EVERY, [ACQUIRE]),
    Rule("flush.c:wait_for_lanes", SOME, [ACQUIRE_8]),
    # A job that has asked for order.
    Rule("operation_start", SOME, [FULL]),
    Rule("executor_take", SOME, [FULL, call_of("command_run")]),
]

TYPE = r"shmem_(ctx_)?(?!longdouble|ctx)[a-z0-9]+"
SINGLE_ELEMENTS = [
    Rule(f"{TYPE}_(p|atomic_set)", QUICK, [RELEASE]),
    Rule(f"{TYPE}_(g|atomic_fetch)", QUICK, [ACQUIRE]),
    Rule(f"{TYPE}_atomic_((fetch_)?(add|inc|and|or|xor)|swap)", QUICK, UPDATE),
    Rule(f"{TYPE}_atomic_compare_swap", SOME, UPDATE),
]

RULES = {
    "library": DOORBELLS + PUBLISHING + COMPLETIONS + SINGLE_ELEMENTS,
    "inline": [rule._replace(functions="inline_" + rule.functions) for rule in SINGLE_ELEMENTS + [
        Rule(f"{TYPE}_put(_nbi)?", QUICK, [RELEASE]),
        Rule(f"{TYPE}_get(_nbi)?", QUICK, [ACQUIRE]),
    ]],
    "mpi": [
        Rule("MPI_Win_flush", QUICK, [FULL_BESIDE_UPDATE]),
        Rule("MPI_Win_flush MPI_Win_sync", SOME, [FULL]),
    ],
}

# For each barrier of order.h, a file and a function in it that must break a rule without it.
WITNESSES = {
    "order_payload_before_flag": ("rma/origin/flush.c", "far_fence", RELEASE_FENCE),
    "order_after_flag": ("rma/origin/operation.c", "operation_finish", ACQUIRE_FENCE),
    "order_completion": ("rma/origin/flush.c", "far_flush", FULL),
    "order_completion_before_update": ("core/completion.c", "completion_report",
                                       FULL_BESIDE_UPDATE),
    "order_completion_after_atomic": ("rma/origin/lock.c", "far_unlock", FULL_BESIDE_UPDATE),
    "order_doorbell": ("transport/shm/ring.c", "ring_send", FULL),
}
