"""`farside mpi`, and programs in other languages.

Run as: command.py BUILD_FOLDER NAME MPICC MPIEXEC [CLASS ...], for the build of that name.
"""
import os
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

BUILD, NAME, MPICC, MPIEXEC = (sys.argv.pop(1) for _ in range(4))
HERE = Path(__file__).resolve().parent
FARSIDE = f"{BUILD}/bin/farside"
PLAIN = f"{BUILD}/tests/bin/mpi_plain_{NAME}"
LAYER = f"libfarside-mpi-{NAME}.so"
DEBIAN_PYTHON = "/usr/bin/python3"
NETWORK = {"FARSIDE_NODE_SIZE": "1"}


def run(*command, env=None):
    return subprocess.run([str(word) for word in command], timeout=60, text=True,
                          stdin=subprocess.DEVNULL, capture_output=True,
                          env={**os.environ, **(env or {})})


def job(*words, **options):
    return run(MPIEXEC, "-n", 2, *words, **options)


class Case(unittest.TestCase):
    def setUp(self):
        self.folder = Path(tempfile.mkdtemp(prefix="farside mpi "))
        self.addCleanup(shutil.rmtree, self.folder)

    def expect_report(self, result, *lines):
        self.assertEqual(result.returncode, 0, result.stdout + result.stderr)
        said = [line for line in result.stderr.splitlines() if line.startswith("farside:")]
        self.assertEqual(len(said), len(lines), said)
        for line, expected in zip(said, lines):
            self.assertRegex(line, expected)

    def expect_refusal(self, result, status, text):
        self.assertEqual(result.returncode, status)
        self.assertIn(text, result.stderr)

    def install(self, *layers):
        for part in "bin", "lib":
            (self.folder / part).mkdir()
        shutil.copy(FARSIDE, self.folder / "bin")
        for layer in layers:
            shutil.copy(f"{BUILD}/lib/{layer}", self.folder / "lib")
        return self.folder / "bin/farside"


class Command(Case):
    HOSTS = "window 0.2: .*served by the host MPI: rank 0: the info key farside_serve is false"

    def test_report_of_a_linked_program(self):
        self.expect_report(job(f"{PLAIN}_linked", env={"FARSIDE_MPI_REPORT": "1"}),
                           "window 0.1: MPI_Win_allocate on 2 ranks: served by Farside: "
                           "direct for 2 pairs$", self.HOSTS)

    def test_report_names_xpmem(self):
        doubled = {"FARSIDE_XPMEM": "on", "LD_LIBRARY_PATH": f"{BUILD}/tests/xpmem"}
        self.expect_report(job(FARSIDE, "mpi", "--report", f"{BUILD}/tests/bin/xpmem_windows_{NAME}",
                               env=doubled),
                           "MPI_Win_create on 2 ranks: .*: direct by XPMEM for 2 pairs$",
                           "MPI_Win_create_dynamic on 2 ranks: .*: direct by XPMEM for 2 pairs")

    def test_report_through_a_script_from_a_path_with_spaces(self):
        script = self.folder / "wrapper"
        script.write_text('#!/bin/sh\nexec "$@"\n')
        script.chmod(0o755)
        farside = self.install(*(path.name for path in Path(BUILD).glob("lib/libfarside-mpi-*")))
        self.expect_report(job(farside, "mpi", "--report", script, PLAIN,
                               env={"FARSIDE_WAY": "agent"}),
                           r"Farside: agent for 2 pairs \(rank 1: FARSIDE_WAY is agent\)",
                           self.HOSTS)

    def test_a_bad_setting_leaves_everything_to_the_host(self):
        self.expect_report(job(FARSIDE, "mpi", "--report", PLAIN, env={"FARSIDE_WAY": "fast"}),
                           "warning: every window is left to the host MPI: .*FARSIDE_WAY",
                           *["served by the host MPI: Farside's job could not be started"] * 2)

    def test_a_fatal_error_names_its_cause(self):
        result = job(FARSIDE, "mpi", PLAIN, "wrongly")
        self.assertNotEqual(result.returncode, 0)
        self.assertIn("farside: MPI_Put: 4 bytes at offset 62 lie outside the 64 of rank 0",
                      result.stderr)

    def test_it_comes_after_other_preloads(self):
        result = run(FARSIDE, "mpi", "--mpi", NAME, "printenv", "LD_PRELOAD",
                     env={"LD_PRELOAD": "libm.so.6"})
        self.assertRegex(result.stdout, f"^libm.so.6:.*{LAYER}$")

    def test_a_program_with_the_address_sanitizer(self):
        program = self.folder / "plain"
        built = run(MPICC, "-fsanitize=address", "-I", HERE.parent, HERE / "plain.c", "-o", program,
                    f"-Wl,-rpath,{Path(MPICC).parent.parent}/lib")
        if built.returncode != 0:
            self.skipTest(f"{MPICC} cannot build with the sanitizer: {built.stderr}")
        self.expect_report(job(FARSIDE, "mpi", "--report", program), "served by Farside", self.HOSTS)

    def test_list(self):
        self.assertRegex(run(FARSIDE, "mpi", "--list").stdout, f"(?m)^{NAME} +/.*libmpi")

    def test_mistakes(self):
        self.expect_refusal(run(FARSIDE, "mpi"), 2, "no program was given")
        self.expect_refusal(run(FARSIDE, "mpi", "--fast", PLAIN), 2, "--fast is unknown")
        self.expect_refusal(run(FARSIDE, "mpi", "./missing"), 127, 'no program "./missing"')
        self.expect_refusal(run(FARSIDE, "mpi", "--mpi", "lam", PLAIN), 1, 'named "lam"')

    def test_no_build(self):
        farside = self.install()
        self.expect_refusal(run(farside, "mpi", PLAIN), 1, "has no MPI layer")
        for name in "one", "two":
            (self.folder / f"lib/libfarside-mpi-{name}.so").touch()
        self.expect_refusal(run(farside, "mpi", PLAIN), 1, "no build of libfarside-mpi suits /")
        self.expect_refusal(run(farside, "mpi", "true"), 1, "name one of one, two with --mpi")


class Fortran(Case):
    def test_both_modules(self):
        compiler = Path(MPICC).with_name(Path(MPICC).name.replace("mpicc", "mpif90"))
        if not shutil.which(compiler) or not shutil.which("gfortran"):
            self.skipTest(f"it needs {compiler} and gfortran")
        program = self.folder / "bindings"
        built = run(compiler, HERE / "bindings.f90", "-o", program,
                    f"-Wl,-rpath,{compiler.parent.parent}/lib",
                    env={"OMPI_FC": "gfortran", "MPICH_FC": "gfortran"})
        if "different version of GNU Fortran" in built.stderr:
            self.skipTest("this MPI's modules are for another gfortran")
        self.assertEqual(built.returncode, 0, built.stderr)
        for env in {}, NETWORK:
            self.expect_report(job(FARSIDE, "mpi", "--report", program, env=env),
                               "MPI_Win_create on 2 ranks: served by Farside",
                               "MPI_Win_allocate on 2 ranks: served by Farside: "
                               + ("wire" if env else "direct"))


class Python(Case):
    def test_mpi4py(self):
        script = HERE / "counter.py"
        if not shutil.which(DEBIAN_PYTHON) or run(DEBIAN_PYTHON, "-c", "import mpi4py").returncode:
            self.skipTest("it needs Debian's python3-mpi4py")
        chosen = run(FARSIDE, "mpi", DEBIAN_PYTHON, "-c", "import os; print(os.getenv('LD_PRELOAD'))")
        self.assertIn("libfarside-mpi-", chosen.stdout, chosen.stderr)
        if LAYER not in chosen.stdout:
            self.skipTest("mpi4py is built for another MPI")
        self.expect_report(job(FARSIDE, "mpi", "--report", DEBIAN_PYTHON, script),
                           "served by Farside")
        self.expect_report(job(FARSIDE, "mpi", "--report", script, env=NETWORK),
                           "served by Farside: wire")


result = unittest.main(exit=False, verbosity=2).result
if not result.wasSuccessful() or result.testsRun == 0:
    sys.exit(1)
sys.exit(77 if len(result.skipped) == result.testsRun else 0)
