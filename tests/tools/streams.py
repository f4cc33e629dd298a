"""oshrun's input and output: whole lines, nothing lost, and terminals."""
import collections
import os
import pty
import select
import signal
import subprocess

from harness import ACTOR, FOREVER, OSHRUN, PATIENCE, Case, main, oshrun


class Lines(Case):
    def test_lines_stay_whole(self):
        for length in 1, 79, 5000, 70000, 3000000:
            for label in [], ["--label"]:
                result = oshrun(4, *label, ACTOR, f"lines={length}", stderr=subprocess.STDOUT)
                expected = {f"[{pe}] " * len(label) + "abcd"[pe] * length: 1 + 200000 // length
                            for pe in range(4)}
                self.assertTrue(collections.Counter(result.stdout.splitlines()) == expected, length)

    def test_the_two_streams_stay_apart(self):
        self.expect(oshrun(2, "sh", "-c", "echo out; echo err >&2"), out=["out"] * 2, err="err\n" * 2)

    def test_unfinished_last_lines(self):
        self.assertEqual(oshrun(3, "printf", "end").stdout, "end\nend\nend")
        self.assertEqual(oshrun(1, "--label", "printf", r"a\n\n\0b").stdout, "[0] a\n[0] \n[0] \0b")

    def test_a_message_starts_on_its_own_line(self):
        self.expect(oshrun(1, "--label", "sh", "-c", "printf last >&2; kill -9 $$"), 137,
                    err="[0] last\nfarside: PE 0 was killed by SIGKILL\n")

    def test_output_without_line_ends_is_all_there(self):
        result = oshrun(1, "--label", "head", "-c", 70 << 20, "/dev/zero")
        self.assertEqual(len(result.stdout), len("[0] ") + (70 << 20))

    def test_output_of_a_straggler(self):
        self.expect(oshrun(2, "sh", "-c", "(sleep 0.05; echo late) &"), out=["late"] * 2)

    def test_input_goes_to_pe_0(self):
        self.expect(oshrun(3, "--label", "wc", "-c", input="x" * 200000),
                    out=["[0] 200000", "[1] 0", "[2] 0"])


class Readers(Case):
    def test_one_that_goes_away_ends_the_job_quietly(self):
        job = self.start(2, "yes")
        self.assertEqual(job.stdout.readline(), "y\n")
        job.stdout.close()
        self.assertEqual((job.wait(PATIENCE), job.stderr.read()), (141, ""))

    def test_closed_descriptors(self):
        self.expect(oshrun(2, ACTOR, "join", "who", "leave", preexec_fn=lambda: os.closerange(0, 3)))

    def test_a_full_disk_is_reported(self):
        with open("/dev/full", "w") as full:
            self.expect(oshrun(2, "echo", stdout=full), 1, err="farside: cannot write the PEs' "
                        "standard output: No space left on device\n")

    def test_one_that_does_not_block(self):
        job = self.start(2, "seq", "100000", preexec_fn=lambda: os.set_blocking(1, False))
        self.expect(self.finish(job), out=[str(n + 1) for n in range(100000)] * 2)

    def test_a_stalled_one_does_not_stall_the_ending(self):
        job = self.start(2, ACTOR, "pid", "catch=10", "lines=3000000", FOREVER)
        words = [job.stdout.readline().strip() for _ in range(4)]
        pids = [int(word) for word in words if word != "ready"]
        job.send_signal(signal.SIGUSR1)
        self.assertTrue(select.select([job.stdout, job.stderr], [], [], PATIENCE)[0])
        os.kill(pids[0], signal.SIGKILL)
        self.expect_gone(pids)
        job.communicate(timeout=PATIENCE)
        self.assertEqual(job.returncode, 137)

    def test_a_stalled_one_does_not_stall_the_time_out(self):
        job = self.start(2, "--timeout", "0.1", "yes", stderr=subprocess.STDOUT)
        self.assertEqual(job.wait(PATIENCE), 124)


class Terminal(Case):
    def open(self, *words):
        self.pid, self.terminal = pty.fork()
        if self.pid == 0:
            signal.signal(signal.SIGINT, signal.SIG_DFL)
            os.execv(OSHRUN, [OSHRUN, "-n", "2", *words])
        self.addCleanup(os.close, self.terminal)
        self.screen = b""

    def see(self, text, times=1):
        while self.screen.count(text) < times:
            self.assertTrue(select.select([self.terminal], [], [], PATIENCE)[0], self.screen)
            self.screen += os.read(self.terminal, 4096)

    def status(self):
        return os.waitstatus_to_exitcode(os.waitpid(self.pid, 0)[1])

    def test_a_prompt_is_shown_and_answered(self):
        self.open("sh", "-c", 'test -t 0 || exit 0; printf "Name: "; read -r it; echo "Hello $it"')
        self.see(b"Name: ")
        os.write(self.terminal, b"Ada\n")
        self.see(b"Hello Ada\r\n")
        self.assertEqual(self.status(), 0)

    def test_lines_appear_at_once_and_ctrl_c_ends_the_job(self):
        self.open(ACTOR, "join", "who", FOREVER)
        self.see(b" of 2\r\n", 2)
        os.write(self.terminal, b"\x03")
        self.see(b"was killed by SIGINT")
        self.assertEqual(self.status(), -signal.SIGINT)


main()
