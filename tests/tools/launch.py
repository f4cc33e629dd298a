"""oshrun starts a job: its options, the PEs' places, their first exchange and their cores."""
import os
import resource
import sys

from harness import ACTOR, OSHRUN, SHELL, Case, main, oshrun, run


def everybody(pes):
    return [f"PE {pe} of {pes}" for pe in range(pes)]


def limit_descriptors(soft, hard):
    return lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))


class Options(Case):
    def test_spellings_of_the_number(self):
        for words in ["-n", "2"], ["-np", "2"], ["--np=2"], ["-n2"], ["-n", "2", "--"]:
            self.expect(run(OSHRUN, *words, ACTOR, "who"), out=everybody(2))

    def test_later_options_are_the_programs(self):
        self.expect(oshrun(1, "echo", "a  b", "-n", "3", "--help"), out=["a  b -n 3 --help"])

    def test_mistakes_are_named(self):
        for words, name in [(["-n", "0", "true"], '"0"'), (["-n", "two", "true"], '"two"'),
                            (["-n", "4097", "true"], "4096"), (["-n"], "-n needs a value"),
                            (["--bind-to", "socket", "true"], "core or none"),
                            (["--timeout", "1m", "true"], "seconds"), (["-x", "=1", "true"], "NAME"),
                            (["--fast", "true"], "--fast"), (["-n", "2"], "no program")]:
            result = run(OSHRUN, *words)
            self.assertEqual(result.returncode, 2)
            self.assertIn(name, result.stderr)

    def test_help_and_version(self):
        for option in "-np", "--bind-to none", "-x", "--label", "--timeout":
            self.assertIn(option, run(OSHRUN, "--help").stdout)
        self.assertRegex(run(OSHRUN, "--version").stdout, r"^oshrun \(Farside\) \d+\.\d+\.\d+\n$")

    def test_variables(self):
        result = oshrun(2, "-x", "A=x=y z", "-x", "B", "-x", "NOT_SET", "sh", "-c", 'echo "$A$B$C"',
                        env={"B": "b", "C": "c"})
        self.expect(result, out=["x=y zbc"] * 2,
                    err="farside: warning: -x NOT_SET names a variable that is not set\n")

    def test_one_variable_is_added(self):
        def names(result):
            return {entry.partition("=")[0] for entry in result.stdout.split("\0")}
        self.assertEqual(names(oshrun(1, "env", "-0")) ^ names(run("env", "-0")), {"FARSIDE_OSHRUN"})

    def test_a_program_that_cannot_run_gets_one_message(self):
        self.expect(oshrun(4, "./absent"), 127,
                    err="farside: cannot run ./absent: No such file or directory\n")
        self.expect(oshrun(4, "/"), 126, err="farside: cannot run /: Permission denied\n")
        folder, name = os.path.split(ACTOR)
        self.assertIn(f"did you mean ./{name}?", oshrun(2, name, cwd=folder).stderr)


class Places(Case):
    def test_alone(self):
        self.expect(run(ACTOR, "join", "gather=5000", "who", "leave"), out=everybody(1))

    def test_allgather_of_any_size(self):
        sizes = [f"gather={size}" for size in (0, 1, 4095, 4096, 4097, 100000, 3)]
        for pes in 1, 2, 3, 8:
            self.expect(oshrun(pes, ACTOR, *sizes, *["gather=9"] * 200, "who"), out=everybody(pes))

    def test_allgather_of_unequal_sizes(self):
        result = oshrun(2, ACTOR, "0:gather=8", "1:gather=9000")
        self.assertEqual(result.returncode, 1)
        self.assertRegex(result.stderr, r"^PE \d exchanges \d+ bytes at start-up.*\n$")

    def test_behind_wrappers(self):
        closing = [sys.executable, "-c", "import subprocess, sys; subprocess.run(sys.argv[1:])"]
        for wrapper in SHELL, closing:
            self.expect(oshrun(2, *wrapper, ACTOR, "join", "who", "leave"), out=everybody(2))

    def test_programs_one_after_another(self):
        self.expect(oshrun(3, "sh", "-c", '"$@" && "$@"', "sh", ACTOR, "join", "who", "leave"),
                    out=everybody(3) * 2)

    def test_a_child_of_a_pe_is_alone(self):
        result = oshrun(2, ACTOR, "child=1", "join", "child=1", "child=0", "leave", "child=1", "who")
        self.expect(result, out=everybody(1) * 6 + everybody(2))

    def test_oshrun_inside_oshrun(self):
        self.expect(oshrun(2, OSHRUN, "-n", 3, ACTOR, "join", "who", "leave"), out=everybody(3) * 2)

    def test_too_few_descriptors(self):
        result = oshrun(40, "sleep", "100", preexec_fn=limit_descriptors(32, 32))
        self.assertEqual(result.returncode, 1)
        self.assertRegex(result.stderr, r"^farside: .*ulimit -n.*\n$")

    def test_pes_keep_the_limit_that_oshrun_outgrows(self):
        self.expect(oshrun(40, "sh", "-c", "ulimit -n", preexec_fn=limit_descriptors(32, 200)),
                    out=["32"] * 40)


class Many(Case):
    def test_256_pes_with_1024_descriptors(self):
        result = oshrun(256, ACTOR, "join", "gather=300", "who", "leave",
                        preexec_fn=limit_descriptors(1024, 1024))
        self.expect(result, out=everybody(256))


class Binding(Case):
    """On two processors, which hwloc is told are two cores, or two threads of one."""

    def setUp(self):
        self.cpus = sorted(os.sched_getaffinity(0))[:2]
        if len(self.cpus) < 2:
            self.skipTest("needs two processors")
        warning = oshrun(1, "--bind-to", "core", "true").stderr
        if warning:
            self.skipTest(warning)

    def places(self, pes, *options, layout="core:2 pu:1", allowed=None):
        first, second = self.cpus
        result = oshrun(pes, "--label", *options, "grep", "Cpus_allowed:", "/proc/self/status",
                        env={"HWLOC_SYNTHETIC": f"{layout}(indexes={first},{second})",
                             "HWLOC_THISSYSTEM": "1"},
                        preexec_fn=lambda: os.sched_setaffinity(0, allowed or self.cpus))
        self.expect(result)
        masks = [int(line.split()[-1].replace(",", ""), 16) for line in sorted(result.stdout.splitlines())]
        return [[index for index, cpu in enumerate(self.cpus) if mask >> cpu & 1] for mask in masks]

    def test_pes_that_fit_are_bound(self):
        self.assertEqual(self.places(2), [[0], [1]])

    def test_others_are_not(self):
        self.assertEqual(self.places(3), [[0, 1]] * 3)
        self.assertEqual(self.places(2, layout="core:1 pu:2"), [[0, 1]] * 2)
        self.assertEqual(self.places(2, "--bind-to", "none"), [[0, 1]] * 2)

    def test_cores_are_shared_on_request(self):
        self.assertEqual(self.places(3, "--bind-to", "core"), [[0], [1], [0]])

    def test_a_core_includes_its_threads(self):
        self.assertEqual(self.places(1, layout="core:1 pu:2"), [[0, 1]])

    def test_only_allowed_cores_are_used(self):
        self.assertEqual(self.places(2, "--bind-to", "core", allowed=self.cpus[1:]), [[1], [1]])


main()
