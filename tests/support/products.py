"""What the tests of the packages, the interface and the docs share."""
import os
import re
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path


def output(*command, env=None, status=0, **options):
    """Both streams of a command that must end with `status`."""
    words = [str(word) for word in command]
    result = subprocess.run(words, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True,
                            env={**os.environ, **(env or {})}, **options)
    if result.returncode != status:
        raise AssertionError(f"{' '.join(words)} ended with {result.returncode}:\n{result.stdout}")
    return result.stdout


def defined_names(library):
    """What a shared or static library offers to a program, each with its version if it has one."""
    scope = "--extern-only" if library.suffix == ".a" else "--dynamic"
    return set(re.findall(r"^\w+ [^A] (\S+)$", output("nm", scope, "--defined-only", library), re.M))


def code_blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.M | re.S)


def require(*programs):
    for program in programs:
        if not shutil.which(program):
            raise unittest.SkipTest(f"{program} is not installed")


class Case(unittest.TestCase):
    maxDiff = None

    def setUp(self):
        self.folder = Path(tempfile.mkdtemp()).resolve()
        self.addCleanup(shutil.rmtree, self.folder)
