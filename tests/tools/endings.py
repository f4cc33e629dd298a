"""How a job under oshrun ends: its status, its one message, and that nothing is left."""
import os
import signal
from pathlib import Path

from harness import ACTOR, FOREVER, SHELL, Case, is_alive, main, oshrun


def parent_of(pid):
    return int(Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[1])


class Statuses(Case):
    def test_a_failure_after_finalizing_spares_the_others(self):
        result = oshrun(3, ACTOR, "join", "leave", "1:exit=7", "sleep=700", "who", "2:exit=9")
        self.expect(result, 7, out=["PE 0 of 3", "PE 2 of 3"])

    def test_a_killed_pe(self):
        for name in "SIGKILL", "SIGTERM", "SIGUSR1":
            number = getattr(signal, name).value
            for steps in ["join"], ["join", "leave"], []:
                self.expect(oshrun(4, ACTOR, *steps, f"2:raise={number}", "wait"), 128 + number,
                            err=f"farside: PE 2 was killed by {name}\n")

    def test_a_job_that_outlives_its_pes(self):
        for option in "--enable-recovery", "-disable-auto-cleanup":
            result = oshrun(3, option, ACTOR, "join", "0:raise=9", "sleep=300", "who")
            self.assertEqual(result.returncode, 137)
            self.assertEqual(sorted(result.stdout.splitlines()), ["PE 1 of 3", "PE 2 of 3"])
            self.assertEqual(sorted(result.stderr.splitlines()), [
                "farside: PE 0 was killed by SIGKILL",
                "farside: PE 1 exited with status 0 without finalizing",
                "farside: PE 2 exited with status 0 without finalizing"])
        self.expect(oshrun(2, "--enable-recovery", "--disable-recovery", ACTOR, "join", "1:raise=9",
                           FOREVER), 137, err="farside: PE 1 was killed by SIGKILL\n")

    def test_a_survivor_or_a_signal_ends_a_job_that_outlives_its_pes(self):
        for by_signal in False, True:
            job = self.start(3, "--enable-recovery", ACTOR, "join", "2:raise=9", "0:blame", FOREVER,
                             stdin=-1)
            self.assertEqual(job.stderr.readline(), "farside: PE 2 was killed by SIGKILL\n")
            if by_signal:
                job.terminate()
            else:
                job.stdin.close()
            result = self.finish(job)
            self.assertEqual(result.returncode, 137)
            self.assertEqual(len(result.stderr.splitlines()), int(by_signal))

    def test_an_exit_without_finalizing(self):
        for code, status in (0, 1), (5, 5):
            self.expect(oshrun(3, ACTOR, "join", f"1:exit={code}", FOREVER), status,
                        err=f"farside: PE 1 exited with status {code} without finalizing\n")

    def test_a_pe_that_never_joins(self):
        for code, status in (0, 1), (5, 5):
            self.expect(oshrun(4, ACTOR, f"3:exit={code}", "join"), status,
                        err="PE 3 ended without joining the job\n")

    def test_a_claimed_ending_gets_no_second_message(self):
        self.expect(oshrun(8, ACTOR, "join", "claim=3", "exit=3"), 3, err="my fault\n")
        self.expect(oshrun(3, ACTOR, "join", "1:claim=3", "1:raise=9", FOREVER), 3, err="my fault\n")

    def test_a_peer_that_notices_first_leaves_the_message_to_oshrun(self):
        job = self.start(2, "sh", "-c", '"$@"; sleep 100', "sh", ACTOR, "join", "1:pid", "0:blame",
                         FOREVER, stdin=-1)
        victim = int(job.stdout.readline())
        os.kill(victim, signal.SIGUSR1)
        self.expect_gone([victim])
        job.stdin.close()
        result = self.finish(job)
        self.assertEqual(result.returncode, 1)
        self.assertNotIn("a peer is gone", result.stderr)
        self.assertTrue(result.stderr.endswith("farside: PE 1 ended without finalizing\n"))

    def test_a_death_behind_a_wrapper(self):
        result = oshrun(3, *SHELL, ACTOR, "join", "2:raise=9", "wait")
        self.assertEqual(result.returncode, 137)
        self.assertIn("farside: PE 2 was killed by SIGKILL", result.stderr)

    def test_a_death_behind_a_wrapper_that_lives_on(self):
        result = oshrun(2, "sh", "-c", '"$@"; sleep 100', "sh", ACTOR, "join", "1:exit=0", "wait")
        self.expect(result, 1, err="farside: PE 1 ended without finalizing\n")

    def test_waiting_pes_leave_by_themselves(self):
        for status in 0, 42:
            result = oshrun(3, ACTOR, "join", f"1:end={status}", "wait")
            self.expect(result, status, out=[f"PE {pe} leaves with {status}" for pe in range(3)])

    def test_busy_pes_are_warned_and_the_asker_is_not(self):
        result = oshrun(2, ACTOR, "join", "0:gather", "1:catch", "0:end=6", "0:sleep=400", "0:who")
        self.expect(result, 6, out=["ready", "PE 1 got it", "PE 0 of 2"])

    def test_time_out_kills_the_stubborn(self):
        self.expect(oshrun(2, "--timeout", "0.2", "sh", "-c", "trap '' TERM; sleep 100"), 124,
                    err="farside: the job timed out after 0.2 s\n")


class Signals(Case):
    def test_they_reach_each_pe_even_behind_a_wrapper(self):
        for number in signal.SIGHUP, signal.SIGINT, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2:
            for wrapper in [], SHELL:
                job = self.start(2, *wrapper, ACTOR, "join", f"catch={number.value}", "leave",
                                 preexec_fn=lambda: signal.signal(number, signal.SIG_DFL))
                self.assertEqual(job.stdout.readline() + job.stdout.readline(), "ready\n" * 2)
                job.send_signal(number)
                self.expect(self.finish(job), out=["PE 0 got it", "PE 1 got it"])

    def test_one_that_is_not_caught_ends_the_job(self):
        job = self.start(3, ACTOR, "join", "pid", FOREVER)
        job.stdout.readline()
        job.terminate()
        result = self.finish(job)
        self.assertEqual(result.returncode, 143)
        self.assertRegex(result.stderr, r"^farside: PE \d was killed by SIGTERM\n$")

    def test_so_does_one_that_is_ignored(self):
        job = self.start(1, "sh", "-c", "trap '' TERM; echo; sleep 100")
        job.stdout.readline()
        job.terminate()
        self.expect(self.finish(job), 143,
                    err="farside: the PEs did not end after SIGTERM, and were killed\n")

    def test_pes_start_with_the_signals_that_oshrun_had(self):
        def like_nohup():
            signal.signal(signal.SIGHUP, signal.SIG_IGN)
            signal.pthread_sigmask(signal.SIG_SETMASK, [signal.SIGALRM])
        lines = oshrun(1, "grep", "^Sig", "/proc/self/status", preexec_fn=like_nohup).stdout
        masks = dict(line.split() for line in lines.splitlines())
        self.assertEqual(int(masks["SigBlk:"], 16), 1 << signal.SIGALRM - 1)
        self.assertEqual(int(masks["SigIgn:"], 16) & 1, 1)


class Leftovers(Case):
    # Each PE's wrapper first starts a process that leaves the session and loses its parent.
    UNTIDY = ["sh", "-c", '(setsid sleep 100 & echo $!); "$@"; exit $?', "sh"]

    def pids_of(self, job, count):
        return [int(job.stdout.readline()) for _ in range(count)]

    def test_none_when_oshrun_is_killed(self):
        job = self.start(3, *self.UNTIDY, ACTOR, "join", "pid", FOREVER)
        pids = self.pids_of(job, 6)
        pids += [parent_of(pid) for pid in pids]
        job.kill()
        self.expect_gone(pids)

    def test_none_when_the_keeper_is_killed(self):
        job = self.start(3, *SHELL, ACTOR, "join", "pid", FOREVER)
        pids = self.pids_of(job, 3)
        wrappers = [parent_of(pid) for pid in pids]
        keeper = parent_of(wrappers[0])
        self.assertEqual(parent_of(keeper), job.pid)
        os.kill(keeper, signal.SIGKILL)
        self.expect(self.finish(job), 137, err="farside: oshrun was killed by SIGKILL\n")
        self.expect_gone(pids + wrappers)

    def test_none_once_oshrun_has_returned(self):
        for steps in ["leave"], ["1:exit=1", FOREVER]:
            pids = oshrun(3, *self.UNTIDY, ACTOR, "pid", "join", *steps).stdout.split()
            self.assertEqual([is_alive(pid) for pid in pids], [False] * 6)


main()
