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
        for words in (["-n", "2"], ["-np", "2"], ["--np=2"], ["-n2"], ["-c", "2"], ["-N", "2"],
                      ["-ppn", "2"], ["-npernode", "2"], ["--map-by", "ppr:2:node"], ["-H", "localhost:2"],
                      ["-n", "2", "--"]):
            self.expect(run(OSHRUN, *words, ACTOR, "who"), out=everybody(2))

    def test_later_options_are_the_programs(self):
        self.expect(oshrun(1, "echo", "a  b", "-n", "3", "--help"), out=["a  b -n 3 --help"])

    def test_mistakes_are_named(self):
        for words, name in [(["-n", "0", "true"], '"0"'), (["-n", "two", "true"], '"two"'),
                            (["-n", "4097", "true"], "4096"), (["-n"], "-n needs a value"),
                            (["--bind-to", "rack", "true"], "socket or none"),
                            (["--map-by", "ppr:0:node", "true"], "ppr:N:PART"),
                            (["--map-by", "socket:span", "true"], '"span"'),
                            (["--map-by", "socket", "--rank-by", "core", "true"], "--rank-by"),
                            (["-n", "3", "-N", "2", "true"], "3 PEs do not fit"),
                            (["--label=no", "true"], "takes no value"), (["-env", "A"], "needs a value"),
                            (["-prepend-pattern", "%t", "true"], "%t"), (["true", ":"], "no program"),
                            (["--stdin", "1", "true"], "PE 1, in a job of 1"),
                            (["--timeout", "1m", "true"], "seconds"), (["-x", "=1", "true"], "NAME"),
                            (["--fast", "true"], "--fast"), (["-n", "2"], "no program")]:
            result = run(OSHRUN, *words)
            self.assertEqual(result.returncode, 2)
            self.assertIn(name, result.stderr)

    def test_lines_of_other_launchers(self):
        for line in ("-hosts localhost", "-ppn 2", "-ppn 1", "--map-by core", "--map-by node",
                     "--map-by :OVERSUBSCRIBE --bind-to none", "--mca spml ucx -q", "-genvall",
                     "--oversubscribe --allow-run-as-root", "-launcher fork -iface lo",
                     "--map-by ppr:2:node --rank-by core", "--host=localhost,localhost"):
            with self.subTest(line):
                self.expect(oshrun(2, *line.split(), ACTOR, "who", env={"PATH": ""}), out=everybody(2))

    def test_nothing_is_taken_for_something_else(self):
        for word in ("-v", "-ho", "--hos", "--h", "--c", "--ch", "-t", "--time", "-p", "-profile",
                     "-check", "-xml", "-nolocal", "-s", "-d", "-genvnone", "-", "--ver", "--la"):
            self.expect(oshrun(2, word, "echo", "ran"), 2, out=[],
                        err=f"farside: oshrun has no option {word}; see oshrun --help\n")

    def test_no_success_without_the_program(self):
        self.assertEqual(oshrun(2, "-h", "true").returncode, 2)
        self.assertEqual(oshrun(1, "-V", "echo", "ran").stdout.splitlines()[1:], ["ran"])

    def test_several_programs_are_one_job(self):
        self.expect(run(OSHRUN, "-n", 2, ACTOR, "gather=9", "who", ":", *SHELL, ACTOR, "gather=9", "who"),
                    out=everybody(3))

    def test_each_program_has_its_variables_and_folder(self):
        show = ["sh", "-c", 'echo "$A,$B,$OMPI_MCA_c,$(pwd)"']
        result = run(OSHRUN, "-l", "-genv", "A", "a", "-x", "B=1", "-wdir", "/usr", "-n", 2, *show, ":",
                     "--mca", "c", "d", *show, ":", "-env", "B", "2", "-env", "A=", *show, cwd="/")
        self.expect(result, out=["[0] a,1,d,/usr", "[1] a,1,d,/usr", "[2] a,,d,/", "[3] ,2,d,/"])
        self.expect(oshrun(2, "-wdir", "/absent", "true"), 126,
                    err="farside: cannot start true in /absent: No such file or directory\n")

    def test_tagged_output(self):
        both = ["sh", "-c", "echo a; echo b >&2"]
        self.expect(oshrun(1, "--tag-output", *both), out=["[1,0]<stdout>:a"], err="[1,0]<stderr>:b\n")
        self.expect(oshrun(1, "-prepend-pattern", "%h/%r: ", "--merge-stderr-to-stdout", *both),
                    out=[f"{os.uname().nodename}/0: {line}" for line in "ab"])

    def test_who_reads(self):
        for reader, out in ("1", ["[1] a"]), ("none", []):
            self.expect(oshrun(2, "-l", "--stdin", reader, "cat", input="a\n"), out=out)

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

    def test_a_program_may_be_in_the_working_folder(self):
        folder, name = os.path.split(ACTOR)
        self.expect(oshrun(2, "-wdir", folder, name, "who"), out=everybody(2))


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
        result = oshrun(40, "sleep", "100", preexec_fn=limit_descriptors(8, 8))
        self.assertEqual(result.returncode, 1)
        self.assertRegex(result.stderr, r"^farside: .*ulimit -n.*\n$")

    def test_more_streams_than_descriptors(self):
        result = oshrun(40, "sh", "-c", "echo out; echo err >&2", preexec_fn=limit_descriptors(32, 32))
        self.assertEqual((result.returncode, result.stdout, result.stderr), (0, "out\n" * 40, "err\n" * 40))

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
        result = run(OSHRUN, *(["-n", pes] if pes else []), "--label", *options, "grep", "Cpus_allowed:", "/proc/self/status",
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

    def test_other_parts(self):
        apart, together, both = [[0], [1]], [[0], [0], [1], [1]], [[0, 1]]
        for pes, line, layout, places in (
                (2, "--bind-to hwthread", "core:1 pu:2", apart),
                (2, "--use-hwthread-cpus", "core:1 pu:2", apart),
                (2, "--bind-to socket", "package:1 core:2 pu:1", both * 2),
                (2, "--map-by socket", "package:1 core:2 pu:1", both * 2),
                (2, "--map-by socket --bind-to core", "package:1 core:2 pu:1", apart),
                (4, "--map-by package --bind-to core", "package:2 core:1 pu:1", apart * 2),
                (2, "--bind-to numa", "numa:2 core:1 pu:1", apart),
                (2, "--bind-to l3cache", "l3:2 core:1 pu:1", apart),
                (0, "--map-by ppr:2:socket --bind-to core", "package:2 core:1 pu:1", together),
                (0, "-npersocket 1", "package:2 core:1 pu:1", apart),
                (1, "--map-by core:PE=2", "core:2 pu:1", both),
                (1, "-bind-to core:2", "core:2 pu:1", both)):
            with self.subTest(line):
                self.assertEqual(self.places(pes, *line.split(), layout=layout), places)

    def test_bindings_are_reported(self):
        self.assertIn("PE 0 is bound to processors ", oshrun(1, "--report-bindings", "true").stderr)

    def test_only_allowed_cores_are_used(self):
        self.assertEqual(self.places(2, "--bind-to", "core", allowed=self.cpus[1:]), [[1], [1]])


main()
