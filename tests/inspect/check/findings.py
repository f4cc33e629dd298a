"""What --check says of each scene, and what oshrun says of waits without it."""
import os
import re
import signal
import sys
import time
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parents[1] / "support"))
from harness import BUILD, Case, main, oshrun, run

SHMEM = BUILD / "tests/bin/check_shmem"
CORE = BUILD / "tests/bin/check_core"
LINES = {mark: f"{file.name}:{number}" for file in HERE.glob("*.c")
         for number, line in enumerate(file.read_text().splitlines(), 1)
         for mark in re.findall(r"/\* @(\w+) \*/", line)}


@unittest.skipUnless(os.environ.get("HAS_LIBDW") == "1", "Farside was built without libdw")
class Scenes(Case):
    def play(self, scene, program=SHMEM, **options):
        return oshrun(3, "--check", program, scene, **options)

    def expect_said(self, result, *parts):
        for part in parts:
            self.assertIn(part.format(**LINES), result.stderr)

    def finds(self, scene, *parts, **options):
        result = self.play(scene, **options)
        self.assertEqual(result.returncode, 1, result.stderr)
        self.assertEqual(result.stderr.count("farside: check: "), 1, result.stderr)
        self.expect_said(result, *parts)


class Races(Scenes):
    def test_a_race_is_told_once(self):
        for way in "auto", "agent":
            self.finds("put_and_put", "race on PE 1, at data+16\n",
                       "PE 0 writes in shmem_long_p at {first_put}",
                       "PE 2 writes in shmem_long_p at {second_put}", env={"FARSIDE_WAY": way})

    def test_global_exit_does_not_hide_it(self):
        self.finds("race_then_global_exit", "race on PE 1")

    def test_inlined_calls_and_the_allocation(self):
        self.finds("inlined_in_heap",
                   "at offset 24 of the block of 80 bytes from shmem_malloc at {race_block}",
                   "shmem_long_p at {inlined_put}, inlined at {inlining}\n",
                   "PE 2 reads in shmem_long_get at {heap_get}")

    def test_with_no_debug_information(self):
        result = self.play("put_and_put", f"{SHMEM}_bare")
        self.assertRegex(result.stderr, r"PE 0 writes in shmem_long_p at put_and_put\+0x[0-9a-f]+\n")
        self.assertIn("at data+16\n", result.stderr)

    def test_missing_completion(self):
        self.finds("sync_without_quiet", "{unquiet_put}", "PE 0 had not completed")
        self.finds("flag_without_fence", "{unfenced_put}")
        self.finds("quiet_of_another_context", "{context_put}")

    def test_what_does_not_order(self):
        self.finds("different_locks", "{locked_put}")
        self.finds("atomics_of_two_types", "{long_add}", "only if their type")
        self.finds("put_into_a_reduction", "PE 1 writes in shmem_long_sum_reduce at {reduction}")
        self.finds("shared_locks", "offset 16 of the 64 bytes", "far_put at {shared_put}",
                   program=CORE)

    def test_what_does(self):
        for scene in ("interleaved", "chain_of_signals", "spin_by_plain_loads", "flag_by_pointer",
                      "flag_used_again", "lock_of_atomics"):
            for way in "auto", "agent":
                with self.subTest(scene=scene, way=way):
                    self.expect(self.play(scene, env={"FARSIDE_WAY": way}))


class Memory(Scenes):
    def test_it_stays_bounded(self):
        self.expect(self.play("long_run"))


class Allocations(Scenes):
    def test_past_the_end(self):
        self.finds("past_the_end", "past the end of an allocation", "shmem_long_p at {overrun}",
                   "offset 64 of the block of 64 bytes from shmem_malloc at {short_block}")
        self.finds("past_the_heap", "for 8192 bytes", "shmem_malloc at {last_block}")

    def test_a_call_that_is_its_functions_last(self):
        for version in 4, 5:
            for scene, place in (("one_jump", "put at {tail_put}"), ("two_jumps", "put at {tail_put}"),
                                 ("one_of_two_calls", "get at {tail_get}"),
                                 ("inline_call", "p at {tail_poke}")):
                with self.subTest(version=version, scene=scene):
                    self.finds(scene, f"shmem_long_{place}\n",
                               program=BUILD / f"tests/bin/check_tail{version}")

    def test_after_free(self):
        self.finds("after_free", "use of a freed allocation",
                   "PE 2 calls shmem_long_atomic_inc at {stale_use}",
                   "shmem_malloc at {stale_block}", "freed by shmem_free at {free}")
        self.finds("freed_twice", "calls shmem_free at {second_free}",
                   "freed by shmem_free at {first_free}")

    def test_misaligned(self):
        self.finds("misaligned", "is misaligned", "PE 1, in shmem_long_atomic_inc at {misaligned}")
        self.finds("misaligned", "misaligned atomic", "far_atomic at {core_atomic}", program=CORE)


class Collectives(Scenes):
    def test_allocations(self):
        self.finds("unequal_allocations", "PE 0 and 1 more: shmem_malloc at {unequal}, for 64 bytes",
                   "PE 2: shmem_malloc at {unequal}, for 128 bytes")

    def test_arguments(self):
        self.finds("unequal_roots", "8 bytes from root 0", "8 bytes from root 1")
        self.finds("unequal_sizes", "for 16 bytes", "for 0 bytes")
        self.finds("unequal_types", "sum of 1 of double", "sum of 1 of int64")

    def test_kinds(self):
        self.finds("barrier_of_one", "PE 1: shmem_barrier_all at {lone_barrier}",
                   "shmem_finalize at {finalize}")


class Deadlock(Scenes):
    def test_who_waits_and_who_holds(self):
        self.finds("deadlock", "deadlock", "PE 0 waits in shmem_barrier_all at {stuck_barrier}",
                   "PE 1 waits in shmem_set_lock at {asker}, for a lock\n"
                   "    PE 0 holds it since shmem_set_lock at {holder}\n",
                   "PE 2 waits in shmem_long_wait_until at {flag_wait}, for a write to flag")

    def test_queues(self):
        self.finds("empty_queue", "{queue_read}, for an event", program=CORE)

    def test_a_thread_that_may_still_act(self):
        self.expect(self.play("rescued_by_a_thread"))


class Outside(Scenes):
    """The scenes only sleep, so they play at the same time."""

    def test_only_what_nothing_can_end_is_a_deadlock(self):
        doubtful = self.start(3, "--check", SHMEM, "deadlock_with_a_handler")
        with ThreadPoolExecutor(4) as pool:
            alarm = pool.submit(self.finds, "deadlock_with_an_alarm", "deadlock")
            for result in pool.map(self.play, ("rescued_by_a_timer", "rescued_by_a_stranger",
                                               "rescued_by_a_child")):
                self.expect(result)
            alarm.result()
        self.assertIn(f"the job goes on, since PE 1 has a handler for signal {signal.SIGUSR1:d}",
                      doubtful.stderr.readline())
        self.assertIn("PE 0 waits in shmem_barrier_all", doubtful.stderr.readline())
        self.assertIsNone(doubtful.poll())


class Waits(Scenes):
    """The pauses let the waits become long ones."""

    def expect_waits(self, result):
        self.expect_said(result, "PE 0 waits for a barrier in shmem_barrier_all at {stuck_barrier}",
                         "PE 1 waits for a lock in shmem_set_lock at {asker}",
                         "PE 2 waits in shmem_long_wait_until at {flag_wait}")

    def test_time_out(self):
        result = oshrun(3, "--timeout", 2, SHMEM, "deadlock")
        self.assertEqual(result.returncode, 124)
        self.expect_waits(result)

    def test_polling_and_sleeping(self):
        self.expect_said(oshrun(3, "--timeout", 2, SHMEM, "poll_and_sleep"),
                         "PE 0 keeps calling shmem_long_test at {poll}",
                         "each of PEs 1 to 2 is busy, or waits outside Farside")

    def test_quit_to_the_whole_group_as_from_a_terminal(self):
        job = self.start(3, "sh", "-c", 'ulimit -c 0; exec "$@"', "sh", SHMEM, "deadlock",
                         start_new_session=True,
                         preexec_fn=lambda: signal.signal(signal.SIGQUIT, signal.SIG_DFL))
        for _ in range(3):
            self.assertEqual(job.stdout.readline(), "ready\n")
        time.sleep(1)
        os.killpg(job.pid, signal.SIGQUIT)
        result = self.finish(job)
        self.assertEqual(result.returncode, 128 + signal.SIGQUIT)
        self.expect_waits(result)


class Settings(Case):
    def test_one_that_only_some_pes_have_is_refused(self):
        for name, value, pe in (("CHECK", "on", 0), ("LAZY", 0, 2), ("PROFILE", "/dev/null", 1),
                                ("TRACE", "/dev/null", 0)):
            script = f'case $FARSIDE_OSHRUN in {pe},*) export FARSIDE_{name}={value}; esac; exec "$@"'
            result = oshrun(3, "sh", "-c", script, "sh", SHMEM, "interleaved")
            self.assertEqual(result.returncode, 1)
            self.assertRegex(result.stderr, f"^[^\n]*FARSIDE_{name} is given to process {pe}, but "
                             f"not to process {int(pe == 0)}: give it to all or to none\n$")

    def test_off_is_the_same_as_not_given(self):
        script = 'case $FARSIDE_OSHRUN in 1,*) export FARSIDE_LAZY=off FARSIDE_CHECK=0; esac; exec "$@"'
        self.expect(oshrun(3, "sh", "-c", script, "sh", SHMEM, "interleaved"))


class Mpi(Scenes):
    def play(self, scene):
        return run(os.environ["MPIEXEC"], "-n", 3, BUILD / "bin/farside", "mpi", "--check",
                   os.environ["MPI_SCENES"], scene)

    def test_races(self):
        self.finds("one_fence_epoch", "race on PE 1, at offset 8",
                   "PE 0 writes in MPI_Put at {mpi_put}", "PE 2 reads in MPI_Get at {mpi_get}")
        self.finds("shared_locks", "{mpi_locked_put}")

    def test_checking_only_one_rank_is_refused(self):
        launch = [BUILD / "bin/farside", "mpi"]
        scene = [os.environ["MPI_SCENES"], "in_order"]
        result = run(os.environ["MPIEXEC"], "-n", 2, *launch, *scene, ":",
                     "-n", 1, *launch, "--check", *scene)
        self.assertNotEqual(result.returncode, 0)
        self.expect_said(result, "FARSIDE_CHECK is given to process 2, but not to process 0")
        self.assertNotIn("left to the host", result.stderr)

    def test_messages_and_locks_order(self):
        self.expect(self.play("in_order"))

    def test_a_stopped_rank_is_no_deadlock(self):
        self.expect(self.play("stopped_in_a_receive"))

    def test_deadlock_with_the_host(self):
        result = self.play("barrier_under_a_lock")
        self.assertNotEqual(result.returncode, 0)
        self.expect_said(result, "PE 0 waits in MPI_Barrier at {mpi_barrier}",
                         "for the lock of PE 1\n    PE 0 shares it since MPI_Win_lock_all at "
                         "{mpi_holder}")


main()
