"""oshrun with hosts: what it says to a launcher, and what the real ones make of that."""
import os
import tempfile
from pathlib import Path

from launchers import HYDRA, MEMBER, OPEN_MPI, OSHRUN, Case, everybody, main, run

ECHO = '#!/bin/sh\nprintf "%s\\n" "${0##*/}" "$@"\n'


class StandIns(Case):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)
        self.file = self.folder / "hosts"
        self.install("mpiexec.hydra")

    def install(self, *names):
        for name in names:
            (self.folder / name).write_text(ECHO)
            (self.folder / name).chmod(0o755)

    def oshrun(self, *words, **variables):
        return run(OSHRUN, *words, env={"PATH": str(self.folder), **variables})

    def words(self, *words, **variables):
        result = self.oshrun(*words, **variables)
        self.expect(result)
        return result.stdout.splitlines()

    def refused(self, result, cause, status=2):
        self.assertEqual((result.returncode, result.stdout), (status, ""))
        self.assertIn(cause, result.stderr)

    def test_options_are_carried_over_to_hydra(self):
        self.assertEqual(
            self.words("--host", "a:2,b", "--bind-to", "none", "--label", "./x", "$(y) z", "-n"),
            ["mpiexec.hydra", "-hosts", "a:2,b:1", "-bind-to", "none", "-prepend-pattern", "[%r] ",
             "-n", "3", "./x", "$(y) z", "-n"])

    def line(self, text, **variables):
        return " ".join(self.words(*text.split(), **variables)[1:])

    def test_lines_for_hydra(self):
        for ours, theirs in (
                ("-hosts a,b -ppn 2 x", "-hosts a:2,b:2 -n 4 x"),
                ("-hosts a,b -ppn 2 -n 7 x", "-hosts a:2,b:2 -n 7 x"),
                ("-H a:9,b:9,c -N 2 -n 3 x", "-hosts a:2,b:1 -n 3 x"),
                ("-H a:4,b:4 --map-by node -n 5 x", "-hosts a:1,b:1 -n 5 x"),
                ("-H a:1,b:2 --map-by node x", "-hosts a:1,b:1,b:1 -n 3 x"),
                ("-H a --map-by socket:PE=2 x", "-hosts a:1 -bind-to core:2 -map-by socket -n 1 x"),
                ("-H a:2,b -x A=1 x : -n 2 -wdir /w y",
                 "-hosts a:2,b:1 -n 1 env A=1 x : -n 2 -wdir /w y"),
                ("-H a x : -H b,c y", "-hosts a:1,b:1,c:1 -n 1 x : -n 2 y")):
            self.assertEqual(self.line(ours), theirs)

    def test_hydra_is_told_of_a_program_in_the_working_folder(self):
        (self.folder / "work").mkdir()
        self.install("work/x")
        self.assertEqual(self.words("-H", "a", "-wdir", self.folder / "work", "x")[-1], "./x")

    def test_lines_for_mpirun(self):
        self.install("mpirun", "ompi_info")
        for ours, parts in (
                ("-H a:4,b:4 -bynode -n 5 x", ["--map-by node", "--host a:3,b:2"]),
                ("-H a,b --map-by ppr:2:node:PE=4 x",
                 ["--map-by slot:PE=4 --bind-to core:overload-allowed", "--host a:2,b:2"]),
                ("-H a:2,b -x A=1 x : -n 2 y", ["--host a:2,b:1", "env A=1 x : -n 2"])):
            for part in parts:
                self.assertIn(part, self.line(ours, FARSIDE_LAUNCHER="pmix"))

    def test_an_option_of_one_launcher_chooses_it(self):
        self.install("mpirun", "ompi_info")
        self.assertEqual(self.words("-H", "a", "--stdin", "none", "x")[0], "mpirun")
        self.refused(self.oshrun("-H", "a", "--stdin", "none", "-iface", "lo", "x"),
                     "--stdin needs Open MPI's mpirun")

    def test_limits_of_hosts(self):
        self.file.write_text("a slots=4 max_slots=4\nb max-slots=4\nc slots=4 max_slots=7\n")
        self.assertEqual(self.line(f"-f {self.file} -n 14 x"), "-hosts a:4,b:4,c:6 -n 14 x")
        self.refused(self.oshrun("-f", self.file, "-n", 16, "x"), "max_slots add up to 15")

    def test_a_list_picks_from_a_file(self):
        self.file.write_text("a:2\nb:3\nc:4\n")
        self.assertEqual(self.line(f"-machinefile {self.file} -H c:1,b x"), "-hosts c:1,b:3 -n 4 x")
        self.refused(self.oshrun("-f", self.file, "-H", "d", "x"), "d, which is not in the host file")

    def test_a_count_for_each_node_means_those_of_the_batch_system(self):
        self.file.write_text("a\na\na\nb\nb\nb\n")
        self.assertEqual(self.line("-ppn 2 x", PBS_NODEFILE=str(self.file)), "-hosts a:2,b:2 -n 4 x")
        self.refused(self.oshrun("-N", 2, "x", SLURM_JOB_NUM_NODES="2"), "use srun")

    def test_settings_are_forwarded_by_mpirun(self):
        self.install("mpirun", "ompi_info")
        words = self.words("--host", "a", "-x", "ONE=1", "-x", "TWO", "./x", TWO="2", TWOFOLD="3",
                           FARSIDE_LAUNCHER="pmix", SHMEM_DEBUG="1", FI_PROVIDER="tcp",
                           FARSIDE_OSHRUN="0,3,1")
        self.assertEqual(words[0], "mpirun")
        forwarded = {name for flag, name in zip(words, words[1:]) if flag == "-x"}
        self.assertLessEqual({"ONE", "TWO", "FARSIDE_LAUNCHER", "SHMEM_DEBUG", "FI_PROVIDER"},
                             forwarded)
        self.assertFalse({"TWOFOLD", "FARSIDE_OSHRUN"} & forwarded)

    def test_pes_fill_the_slots(self):
        for pes, hosts, dealt in ((8, "a,b", "a:4,b:4"), (3, "a,b", "a:2,b:1"),
                                  (5, "a:4,b:4,c", "a:4,b:1"), (9000, "a:2,b", "a:6000,b:3000")):
            self.assertEqual(self.words("-n", pes, "--host", hosts, "./x")[2], dealt)

    def test_untidy_files_read_as_a_clean_one(self):
        for text in (b"n-1.x slots=2\n007\n", b"\xef\xbb\xbfn-1.x:2\r\n007\r\n", b"n-1.x:2\r007",
                     b"# mine\n\n \tn-1.x\tslots = 2 # two\n  \n007#\n", b"n-1.x\n007:1\nn-1.x\n"):
            self.file.write_bytes(text)
            self.assertEqual(self.words("--hostfile", self.file, "./x")[2:5],
                             ["n-1.x:2,007:1", "-n", "3"], text)

    def test_bad_lines_are_refused_with_their_place(self):
        for line in ("a slots=0", "a:", "a:-1", "a:2x", "a 2", "a b", "a slots:2", "a =2", "a,b",
                     "a slots=4 max_slots=2", "a ifhn=b", "u@a", "a:2 slots=2", "-oProxyCommand=x", "a;b", "$(a)",
                     ":2", "a" * 256, "a:2147483647", "a:99999999999", "\u00e4"):
            self.file.write_bytes(f"good\r\n\r\n{line}\r\n".encode())
            self.refused(self.oshrun("--hostfile", self.file, "./x"), f"{self.file}:3: ")

    def test_other_mistakes_are_named(self):
        for text, cause in ((b"# none\n", "names no host"), ("a\n".encode("utf-16"), "UTF-16")):
            self.file.write_bytes(text)
            self.refused(self.oshrun("--hostfile", self.file, "./x"), cause)
        self.refused(self.oshrun("--hostfile", self.folder, "./x"), "Is a directory")
        self.refused(self.oshrun("--hostfile", self.folder / "no", "./x"), "No such file")
        self.refused(self.oshrun("--host", "a,,b", "./x"), '--host: "" is no host name')
        self.refused(self.oshrun("--host", "a", "--", "-y"), 'would take the word "-y"')
        self.refused(self.oshrun(*"-H a x : -H b y : -H a z".split()), "must follow each other")
        self.refused(self.oshrun(*"x : -H b y".split()), "x has no hosts")
        self.refused(self.oshrun("--host", "a", "./x", FARSIDE_LAUNCHER="none"), "auto|pmi|pmix")

    def test_no_other_launcher_will_do(self):
        (self.folder / "mpiexec.hydra").unlink()
        self.install("oshrun", "mpirun")
        self.refused(self.oshrun("--host", "a", "./x"), "(Debian's mpich) or Open MPI's", 127)


class Real:
    def setUp(self):
        self.launcher.require(self)

    def oshrun(self, *words):
        return run(OSHRUN, "--host", "localhost", *words,
                   env={"FARSIDE_LAUNCHER": self.launcher.protocol})

    def test_a_job_runs_with_more_pes_than_cores(self):
        pes = min(os.cpu_count() + 1, 16)
        self.expect(self.oshrun("-n", pes, "--bind-to", "core", "--timeout", 100, MEMBER, "init",
                                "who", "ring", "finalize"), out=everybody(pes))

    def test_text_stays_text(self):
        text = "a 'b' $(c) \"d\"; *"
        # Hydra dies of SIGPIPE if the job is over before it has passed on the end of stdin.
        script = 'cat; echo "$TEXT|$0"'
        result = self.oshrun("--label", "-x", f"TEXT={text}", "sh", "-c", script, text)
        self.expect(result)
        self.assertRegex(result.stdout, r"^\[(.*,)?0\]")
        self.assertIn(f"{text}|{text}\n", result.stdout)

    def test_several_programs(self):
        show = ["sh", "-c", '[ "$PMI_RANK" = 0 ] && cat; echo "$PMI_RANK$PMIX_RANK,$A,$B,$(pwd -P)"']
        self.expect(self.oshrun("-genv", "A", "a", "--map-by", "core", "-x", "B=1", "-wdir", "/usr",
                                "-n", 2, *show, ":", "-wdir", "/", *show),
                    out=["0,a,1,/usr", "1,a,1,/usr", "2,a,,/"])

    def test_the_time_out_ends_the_job(self):
        result = self.oshrun("-n", 2, "--timeout", 0.5, MEMBER, "init", "pid", "flush", "pause")
        self.assertEqual(result.returncode, 124)
        self.expect_gone([line.split()[2] for line in result.stdout.splitlines() if " is " in line])


class Hydra(Real, Case):
    launcher = HYDRA

    def test_a_job_outlives_a_pe(self):
        script = '[ "$PMI_RANK" = 1 ] && kill -9 $$; cat; sleep 0.3; echo survived'
        result = self.oshrun("--enable-recovery", "-n", 2, "sh", "-c", script)
        self.assertEqual(result.returncode, 137)
        self.assertIn("survived", result.stdout)


class OpenMpi(Real, Case):
    launcher = OPEN_MPI


main()
