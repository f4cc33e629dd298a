"""The package as installed by CMake and by pip, and its page of the manual."""
import importlib.util
import os
import sys

import farside
from harness import BUILD, OSHRUN, SOURCE, main
from products import Case, code_blocks, output

PAGE = SOURCE / "docs/python.md"
# Publishing on a simulated node loads the network module too.
USE = """if True:
    import farside, importlib.resources
    assert importlib.resources.files(farside).joinpath("py.typed").is_file()
    farside.join().team.expose(farside.alloc(1)).publish()
    print(*{line.split()[-1] for line in open("/proc/self/maps") if "farside" in line and ".so" in line})
    """


class Installs(Case):
    def setUp(self):
        super().setUp()
        self.prefix = self.folder / "venv"
        self.python = self.prefix / "bin/python"
        output(sys.executable, "-m", "venv", "--without-pip", "--system-site-packages", self.prefix)

    def expect_it_works_from_the_prefix(self):
        loaded = output("env", "-i", "FARSIDE_NODE_SIZE=1", "FARSIDE_TRANSPORT=tcp", self.python, "-c",
                        USE).split()
        self.assertLessEqual({"_native", "libfarside", "tcp"},
                             {os.path.basename(file).partition(".")[0] for file in loaded})
        self.assertEqual([file for file in loaded if not file.startswith(f"{self.prefix}/")], [])

    def test_by_cmake(self):
        output(os.environ["CMAKE"], "--install", BUILD, "--prefix", self.prefix)
        self.expect_it_works_from_the_prefix()

    def test_by_pip(self):
        """It takes the compiled files from this build, since compiling them again takes a minute."""
        for module in "pip", "setuptools", "wheel":
            if not importlib.util.find_spec(module):
                self.skipTest(f"{sys.executable} has no {module}")
        (self.folder / "setup.cfg").write_text(f"[build_ext]\nprebuilt = {BUILD}\n")
        output(self.python, "-m", "pip", "install", "--isolated", "--no-index", "--no-build-isolation",
               "--no-cache-dir", SOURCE,
               env={"PYTHONPATH": "", "DIST_EXTRA_CONFIG": str(self.folder / "setup.cfg")})
        self.expect_it_works_from_the_prefix()


class Manual(Case):
    def test_its_programs_run(self):
        service, job = code_blocks(PAGE, "python")
        self.assertEqual(output(sys.executable, "-c", service), "[7. 7. 7. 7.]\n")
        self.assertEqual(sorted(output(OSHRUN, "-n", 2, sys.executable, "-c", job).splitlines()),
                         ["0 heard from 1", "1 heard from 0"])

    def test_it_has_every_public_name(self):
        classes = farside.Job, farside.Team, farside.Region, farside.Part, farside.Operation
        names = {*farside.__all__, *(name for each in classes for name in vars(each) if name[0] != "_")}
        text = PAGE.read_text()
        self.assertEqual({name for name in names if f"`{name}" not in text and f".{name}" not in text},
                         set())


main()
