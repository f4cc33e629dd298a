"""The Fortran interface, with programs that oshfort builds."""
import os
import re
import shutil
import tempfile
from pathlib import Path

from harness import BUILD, SOURCE, main
from products import Case, defined_names, output, require

HERE = Path(__file__).parent
OSHFORT, OSHRUN = BUILD / "bin/oshfort", BUILD / "bin/oshrun"
os.environ.pop("FARSIDE_FC", None)


class Calls(Case):
    @classmethod
    def setUpClass(cls):
        require("gfortran")
        folder = Path(tempfile.mkdtemp())
        cls.addClassCleanup(shutil.rmtree, folder)
        cls.program = folder / "calls"
        output(OSHFORT, "-g", "-ffree-line-length-none", HERE / "calls.F90", "-o", cls.program, cwd=folder)

    def passes(self, pes, *options, **env):
        self.assertEqual(output(OSHRUN, "-n", pes, *options, self.program, env=env, timeout=60), "")

    def test_on_one_node(self):
        self.passes(1)
        self.passes(4)
        self.passes(3, FARSIDE_WAY="agent")

    def test_across_nodes(self):
        self.passes(3, FARSIDE_TRANSPORT="tcp", FARSIDE_NODE_SIZE="2")

    def test_the_checker_finds_nothing(self):
        self.passes(3, "--check")

    def test_every_routine_is_called_and_has_a_profiling_name(self):
        names = {name.partition("@")[0] for name in defined_names(BUILD / "lib/libfarside.so")}
        called = set(re.findall(r" U (\w+_)@+FARSIDE_0\.2$", output("nm", "-D", self.program), re.M))
        self.assertEqual({name for name in names if name.endswith("_")},
                         called | {f"p{name}" for name in called})


class Header(Case):
    def test_its_constants_are_those_of_c(self):
        constants = re.findall(r"(SHMEM_\w+) = (\d+)$", (SOURCE / "include/shmem.fh").read_text(), re.M)
        self.assertEqual(len(constants), 18)
        output(BUILD / "bin/oshcc", "-include", "shmem.h", "-fsyntax-only", "-xc", "-",
               input="".join(f'_Static_assert({name} == {value}, "{name}");\n' for name, value in constants))

    def test_fixed_form_and_an_error_that_ends_the_job(self):
        require("gfortran")
        output(OSHFORT, "-O2", HERE / "fixed.f", "-o", self.folder / "fixed")
        text = output(OSHRUN, "-n", 2, self.folder / "fixed", status=1, timeout=60)
        self.assertIn("got 2.5\n", text)
        self.assertIn("shpdeallc_: the block is already free", text)


main()
