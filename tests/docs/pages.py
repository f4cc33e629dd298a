"""The reference names every exported call, and the guide's program builds with pkg-config."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

BUILD = Path(sys.argv.pop(1))
SOURCE = Path(__file__).resolve().parents[2]


def output(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, timeout=60,
                          **options).stdout


class Reference(unittest.TestCase):
    def setUp(self):
        self.page = (SOURCE / "docs/reference.md").read_text()

    def test_describes_exactly_the_exported_calls(self):
        symbols = output("nm", "--dynamic", "--defined-only", BUILD / "lib/libfarside.so")
        exported = set(re.findall(r" T (far_\w+)", symbols))
        self.assertIn("far_put", exported)
        self.assertEqual(set(re.findall(r"`(far_\w+)\(", self.page)), exported)

    def test_explains_every_error_code(self):
        header = (SOURCE / "include/farside.h").read_text()
        self.assertEqual(set(re.findall(r"^\| `(FAR_ERR_\w+)`", self.page, re.M)),
                         set(re.findall(r"(FAR_ERR_\w+) =", header)))


class Guide(unittest.TestCase):
    def setUp(self):
        if not shutil.which("pkg-config"):
            print("skipped: pkg-config is not installed", flush=True)
            os._exit(77)
        self.folder = Path(tempfile.mkdtemp())
        self.addCleanup(shutil.rmtree, self.folder)

    def build_and_run(self, prefix):
        source, program = self.folder / "first.c", self.folder / "first"
        source.write_text(re.search(r"```c\n(.*?)```", (SOURCE / "docs/guide.md").read_text(),
                                    re.S)[1])
        environment = os.environ | {"PKG_CONFIG_PATH": f"{prefix}/lib/pkgconfig",
                                    "LD_LIBRARY_PATH": ""}
        flags = output("pkg-config", "--cflags", "--libs", "farside", env=environment)
        output("cc", "-Wall", "-Werror", source, *shlex.split(flags), "-o", program)
        self.assertIn(f"{prefix}/lib", output("ldd", program, env=environment))
        lines = output(prefix / "bin/oshrun", "-n", "3", program, env=environment).splitlines()
        self.assertEqual(sorted(lines), [f"{rank} heard from {(rank - 1) % 3}" for rank in range(3)])

    def test_in_the_build_folder(self):
        self.build_and_run(BUILD)

    def test_in_an_install_that_has_been_moved(self):
        output(os.environ["CMAKE"], "--install", BUILD, "--prefix", self.folder / "installed",
               env=os.environ | {"DESTDIR": ""})
        self.build_and_run((self.folder / "installed").rename(self.folder / "moved"))


unittest.main()
