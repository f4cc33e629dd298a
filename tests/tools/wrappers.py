"""oshcc and oshc++, the farside command, and an install that has been moved."""
import os
import re
import shlex
import shutil
import tempfile
from pathlib import Path

from harness import BUILD, SOURCE, Case, main, run

OSHCC = BUILD / "bin/oshcc"
FARSIDE = BUILD / "bin/farside"
RING = SOURCE / "tests/tools/ring.c"
INCLUDE = [f"-I{BUILD}/include"]
LINK = [f"-L{BUILD}/lib", "-Xlinker", "-rpath", "-Xlinker", f"{BUILD}/lib", "-lfarside"]
NOBODY = 65534


def without_sanitizer(words):
    return [word for word in words if not word.startswith("-fsanitize=")]


class Commands(Case):
    def shown(self, *words, tool=OSHCC, **env):
        result = run(tool, *words, env={"FARSIDE_CC": "", "FARSIDE_CXX": "", **env})
        self.expect(result)
        return without_sanitizer(shlex.split(result.stdout))

    def passed(self, *words):
        result = run(OSHCC, *words, env={"FARSIDE_CC": r"printf %s\n"})
        return without_sanitizer(result.stdout.splitlines())

    def test_showme(self):
        self.assertEqual(self.shown("--showme"), ["cc", *INCLUDE, *LINK])
        self.assertEqual(self.shown("-showme", tool=BUILD / "bin/oshc++"), ["c++", *INCLUDE, *LINK])
        self.assertEqual(self.shown("--showme:compile"), INCLUDE)
        self.assertEqual(self.shown("--showme:link"), LINK)

    def test_words_pass_unchanged(self):
        words = ["-O2", "-DTEXT=\"it's $HOME; `a`\"", "", "a b.c", "*"]
        self.assertEqual(self.passed(*words), [*INCLUDE, *words, *LINK])
        self.assertEqual(self.shown(*words, "--showme"), ["cc", *INCLUDE, *words, *LINK])

    def test_link_flags_only_when_linking(self):
        for words in *([stop, "a.c"] for stop in ("-c", "-S", "-E", "-MM", "-fsyntax-only")), ["-v"]:
            self.assertEqual(self.passed(*words), INCLUDE + words)
        for words in ["-MMD", "a.c"], ["-Xlinker", "-E", "a.o"], ["-xc", "-"]:
            self.assertEqual(self.passed(*words), INCLUDE + words + LINK)

    def test_other_libraries_names_mean_farside(self):
        self.assertEqual(self.passed("-L/other", "-loshmem", "-l", "sma", "-lsmart", "sma"),
                         [*INCLUDE, "-L/other", "-lfarside", "-l", "farside", "-lsmart", "sma", *LINK])

    def test_another_compiler(self):
        self.assertEqual(self.shown("--showme", FARSIDE_CC="ccache  gcc")[:2], ["ccache", "gcc"])
        self.assertEqual(self.shown("--showme", tool=BUILD / "bin/oshc++", FARSIDE_CXX="g++")[0], "g++")
        self.assertEqual(run(OSHCC, env={"FARSIDE_CC": "false"}).returncode, 1)
        result = run(OSHCC, env={"FARSIDE_CC": "no-such-compiler"})
        self.assertEqual(result.returncode, 127)
        self.assertRegex(result.stderr, "no-such-compiler.*FARSIDE_CC")


class Info(Case):
    def test_it_has_every_part_and_every_setting(self):
        result = run(FARSIDE, "info", env={"FARSIDE_ADOPT": "never"})
        self.expect(result)
        self.assertTrue(result.stdout.startswith(run(FARSIDE, "--version").stdout))
        self.assertRegex(result.stdout, rf"processors +{len(os.sched_getaffinity(0))} allowed")
        self.assertRegex(result.stdout, r"threading +multiple\n")
        self.assertRegex(result.stdout, r"locked_atomic_types +int8, .*, long double complex\n")
        self.assertIn("FARSIDE_ADOPT=never", result.stdout)
        documented = re.findall(r"^\| `(\w+)`", (SOURCE / "docs/settings.md").read_text(), re.M)
        self.assertEqual(re.findall(r"^  ([A-Z]+_\w+)", result.stdout, re.M), documented)

    def test_it_points_out_mistakes(self):
        result = run(FARSIDE, "info", env={"FARSIDE_ADOPT": "often", "FARSIDE_WAI": "agent"})
        self.assertEqual(result.returncode, 1)
        self.assertRegex(result.stderr, 'FARSIDE_WAI .* FARSIDE_WAY\n.*FARSIDE_ADOPT is "often"')

    def test_commands(self):
        self.assertIn("info", run(FARSIDE, "--help").stdout)
        for words in [], ["inform"], ["info", "all"]:
            self.assertEqual(run(FARSIDE, *words).returncode, 2)


class Install(Case):
    @classmethod
    def setUpClass(cls):
        cls.folder = Path(tempfile.mkdtemp()).resolve()
        cls.addClassCleanup(shutil.rmtree, cls.folder)
        cls.folder.chmod(0o755)
        cls.prefix = cls.folder / "moved, it's here"
        run(os.environ["CMAKE"], "--install", BUILD, "--prefix", cls.folder / "first",
            env={"DESTDIR": ""}, umask=0o022, check=True)
        (cls.folder / "first").rename(cls.prefix)
        (cls.folder / "links").mkdir(0o755)
        for tool in (cls.prefix / "bin").iterdir():
            (cls.folder / "links" / tool.name).symlink_to(tool)

    def build_and_run(self, compiler, source, user=None):
        home = Path(tempfile.mkdtemp(dir=self.folder))
        shutil.copyfile(RING, home / source)
        options = {"cwd": home, "env": {"PATH": f"{self.folder}/links:{os.environ['PATH']}",
                                        "TMPDIR": str(home), "LD_LIBRARY_PATH": ""}}
        if user:
            for path in home, home / source:
                os.chown(path, user, user)
            options.update(user=user, group=user, extra_groups=[])
        self.expect(run(compiler, "-Wall", '-DGREETING="good day"', "-c", source, **options))
        self.expect(run(compiler, "ring.o", "-o", "ring", **options))
        self.assertIn(f"{self.prefix}/lib/libfarside.so", run("ldd", "./ring", **options).stdout)
        self.expect(run("./ring", **options), out=["good day from 0 to 0"])
        for pes in 2, 3:
            self.expect(run("oshrun", "-n", pes, "./ring", **options),
                        out=[f"good day from {pe} to {(pe + 1) % pes}" for pe in range(pes)])
        self.expect(run("farside", "info", **options))

    def test_c(self):
        self.build_and_run("oshcc", "ring.c")

    def test_cxx(self):
        self.build_and_run("oshc++", "ring.cpp")

    def test_the_other_names_of_the_wrappers(self):
        env = {"FARSIDE_CXX": "", "FARSIDE_FC": ""}
        for tool, compiler in ("oshCC", "c++"), ("oshcxx", "c++"), ("oshfort", "gfortran"):
            words = shlex.split(run(self.folder / "links" / tool, "--showme", env=env).stdout)
            self.assertEqual(words[0], compiler)
            self.assertIn(f"-I{self.prefix}/include", words)

    def test_as_an_ordinary_user(self):
        if os.geteuid() != 0:
            self.skipTest("the other tests already run as one")
        if not all(folder.stat().st_mode & 1 for folder in self.folder.parents):
            self.skipTest("the temporary folder is closed to other users")
        self.build_and_run("oshcc", "ring.c", NOBODY)


main()
