"""An install, the binary packages and the source archive: each is moved, and then builds examples."""
import os
import re
import shlex
import shutil
import subprocess
import tarfile
from pathlib import Path

from harness import BUILD, SOURCE, main
from products import Case, code_blocks, output, require

CMAKE = Path(os.environ["CMAKE"])
CC = os.environ["CC"]
FIND, FETCH, USE = code_blocks(SOURCE / "docs/install.md", "cmake")
VERSION = output(BUILD / "bin/farside", "--version").split()[1]
RING = "After 1000 laps of 2 PEs the token is 1000: correct\n"
# Beside the page's own example: the other targets, and a shmem.h that must not be the one found.
MORE = """
add_library(other_mpi INTERFACE IMPORTED)
target_include_directories(other_mpi INTERFACE ${PROJECT_SOURCE_DIR}/other_mpi)
add_executable(ring_static ring.c)
if(CMAKE_VERSION VERSION_GREATER_EQUAL 3.23)
  target_link_libraries(ring_static PRIVATE other_mpi)
endif()
target_link_libraries(ring_static PRIVATE Farside::static)
add_test(NAME ring_static COMMAND Farside::oshrun -n 2 $<TARGET_FILE:ring_static>)

add_executable(work_queue work_queue.c)
target_link_libraries(work_queue PRIVATE Farside::farside -pthread)
add_test(NAME work_queue COMMAND Farside::oshrun -n 2 $<TARGET_FILE:work_queue>)
"""

for variable in "DESTDIR", "LD_LIBRARY_PATH", "CMAKE_PREFIX_PATH", "MAKEFLAGS":
    os.environ.pop(variable, None)


class User(Case):
    def install(self):
        output(CMAKE, "--install", BUILD, "--prefix", self.folder / "installed")
        return (self.folder / "installed").rename(self.folder / "moved")

    def cpack(self, *words):
        # For Makefiles it would first run make, in the folder that other tests are using.
        output(CMAKE.with_name("cpack"), "-B", self.folder / "made", "-D",
               "CPACK_CMAKE_GENERATOR=Ninja", *words, cwd=BUILD, umask=int(os.environ["UMASK"], 8))
        made, = (path for path in (self.folder / "made").iterdir() if path.is_file())
        return made

    def unpack(self, archive):
        output(CMAKE, "-E", "tar", "xf", archive, cwd=self.folder)
        return (self.folder / archive.name.removesuffix(".tar.gz")).rename(self.folder / "moved")

    def compile(self, pc_folder, package, source):
        require("pkg-config")
        flags = output("pkg-config", "--cflags", "--libs", package,
                       env={"PKG_CONFIG_PATH": "", "PKG_CONFIG_LIBDIR": str(pc_folder)})
        output(CC, "-g", source, *shlex.split(flags), "-o", self.folder / package)
        return self.folder / package

    def expect_library(self, program, prefix):
        found = re.findall(r"libfarside\S* => (\S+)", output("ldd", program))
        self.assertEqual([Path(path).resolve().parent for path in found],
                         [prefix / "lib"] if prefix else [])

    def expect_ring(self, program, prefix):
        self.expect_library(program, prefix)
        self.assertEqual(output(prefix / "bin/oshrun", "-n", 2, program), RING)

    def build_project(self, beginning, examples, *options):
        project = self.folder / "project"
        shutil.copytree(examples, project)
        (project / "other_mpi").mkdir()
        (project / "other_mpi/shmem.h").write_text("#error the wrong shmem.h\n")
        (project / "CMakeLists.txt").write_text(
            f"cmake_minimum_required(VERSION 3.16)\nproject(User C)\n{beginning}{USE}{MORE}")
        build = project / "build"
        output(CMAKE, "-S", project, "-B", build, *options)
        output(CMAKE, "--build", build, "--parallel", 2)
        report = output(CMAKE.with_name("ctest"), "--output-on-failure", cwd=build)
        self.assertEqual(report.count(" Passed "), 3, report)
        self.expect_library(build / "ring_static", None)
        return build


def examples_in(prefix):
    return prefix / "share/doc/farside/examples"


class Install(User):
    def test_pkg_config(self):
        prefix = self.install()
        self.expect_ring(self.compile(prefix / "lib/pkgconfig", "farside",
                                      examples_in(prefix) / "ring.c"), prefix)

    def test_pkg_config_in_the_build_folder(self):
        self.expect_ring(self.compile(BUILD / "lib/pkgconfig", "farside",
                                      SOURCE / "examples/ring.c"), BUILD)

    def test_other_libraries_names_with_a_plain_compiler(self):
        prefix, ring = self.install(), self.folder / "ring"
        for name in "oshmem", "sma":
            output(CC, f"-I{prefix}/include", examples_in(prefix) / "ring.c", f"-L{prefix}/lib",
                   f"-Wl,-rpath,{prefix}/lib", f"-l{name}", "-o", ring)
            self.expect_ring(ring, prefix)
            self.assertTrue((prefix / f"lib/lib{name}.a").samefile(prefix / "lib/libfarside.a"))

    def test_find_package(self):
        prefix = self.install()
        build = self.build_project(FIND, examples_in(prefix), f"-DCMAKE_PREFIX_PATH={prefix}")
        self.expect_library(build / "ring", prefix)

    def test_nothing_leads_back(self):
        prefix = self.install()
        for path in *prefix.glob("bin/*"), *prefix.glob("lib/**/*.*"):
            is_text = path.suffix in (".pc", ".cmake", ".h", ".py", ".pyi", ".typed")
            text = path.read_text() if is_text else output("readelf", "--dynamic", path)
            for place in SOURCE, BUILD, self.folder / "installed":
                self.assertNotRegex(text, rf"(?<![\w/}}]){re.escape(str(place))}\b", path)


class Examples(User):
    def follow(self, example):
        """Runs the commands in the example's first comment, with no variable but PATH."""
        commands = re.findall(r"^ \*     (.*)", example.read_text().partition("*/")[0], re.M)
        self.assertIn(" ./", commands[-1])
        return subprocess.run(["sh", "-ec", "\n".join(commands)], cwd=example.parent, text=True,
                              env={"PATH": f"{self.prefix}/bin:{os.environ['PATH']}"}, timeout=200,
                              stdout=subprocess.PIPE, stderr=subprocess.STDOUT)

    def setUp(self):
        super().setUp()
        self.prefix = self.install()

    def test_each_needs_only_the_path(self):
        examples = sorted(examples_in(self.prefix).glob("*.c"))
        self.assertEqual([path.name for path in examples],
                         sorted(path.name for path in SOURCE.glob("examples/*.c")))
        for example in examples:
            result = self.follow(example)
            self.assertEqual(result.returncode, 0, f"{example.name}: {result.stdout}")

    def test_those_for_gpus_build_and_start(self):
        require("nvcc")
        for name in "gpu_halo.cu", "nvshmem_ring.cu":
            result = self.follow(examples_in(self.prefix) / name)
            if result.returncode != 0:
                self.assertRegex(result.stdout, "there is no (GPU|CUDA driver)|CUDA cannot start")


class Static(User):
    def setUp(self):
        super().setUp()
        self.prefix = self.install()
        self.oshrun = self.prefix / "bin/oshrun"

    def embedded(self):
        program = self.compile(self.prefix / "lib/pkgconfig", "farside-static",
                               SOURCE / "tests/install/package/embedded.c")
        self.expect_library(program, None)
        return program

    def test_a_program_keeps_its_own_names(self):
        self.assertEqual(output(self.oshrun, "-n", 2, self.embedded()), "got 7 after 1 barrier\n")

    def test_it_finds_the_network_modules(self):
        if not (self.prefix / "lib/farside/ofi.so").exists():
            self.skipTest("the ofi module is not built")
        self.assertIn("got 7 after 1 barrier\n", output(
            self.oshrun, "-n", 2, self.embedded(),
            env={"FARSIDE_TRANSPORT": "ofi", "FARSIDE_NODE_SIZE": "1"}))

    def test_the_checker_names_the_programs_line(self):
        if os.environ["HAS_LIBDW"] != "1":
            self.skipTest("Farside is built without libdw")
        source = (SOURCE / "tests/install/package/embedded.c").read_text()
        line = source[:source.index("/* the race */")].count("\n") + 1
        self.assertRegex(output(self.oshrun, "-n", 2, "--check", self.embedded(), "race", status=1),
                         rf"shmem_long_p at \S*embedded.c:{line}\b")

    def test_with_a_static_libc(self):
        if output(CC, "-print-file-name=libc.a").strip() == "libc.a":
            self.skipTest("there is no static libc")
        program = self.folder / "program"
        for option in "-static", "-static-pie":
            output(self.prefix / "bin/oshcc", option, "-fPIE", SOURCE / "tests/install/package/embedded.c",
                   "-o", program)
            self.assertEqual(output(self.oshrun, "-n", 2, program), "got 7 after 1 barrier\n")


class Packages(User):
    def test_the_binary_archive(self):
        prefix = self.unpack(self.cpack())
        output(prefix / "bin/oshcc", examples_in(prefix) / "ring.c", "-o", self.folder / "ring")
        self.expect_ring(self.folder / "ring", prefix)

    def test_the_debian_package(self):
        require("dpkg", "dpkg-deb")
        package = self.cpack("-G", "DEB")
        self.assertRegex(package.name, rf"^farside_{VERSION}_\w+\.deb$")
        self.assertRegex(output("dpkg-deb", "--field", package, "Depends"), r"^libc6 \(>= [\d.]+\)$")
        output("dpkg-deb", "--extract", package, self.folder / "unpacked")
        root = (self.folder / "unpacked").rename(self.folder / "moved")
        prefix = root / "opt/farside"

        for path in root.rglob("*"):
            self.assertTrue(path.exists() and path.resolve().is_relative_to(root), path)
            self.assertEqual(path.stat().st_mode & 0o026, 0o004, path)
            if not path.is_dir() and not path.is_relative_to(prefix):
                self.assertRegex(path.name, "farside|^far_", "another package may own this name")

        ring, source = self.folder / "ring", examples_in(prefix) / "ring.c"
        output(root / "usr/bin/oshcc.farside", source, "-o", ring)
        self.assertEqual(output(root / "usr/bin/oshrun.farside", "-n", 2, ring), RING)
        self.expect_library(ring, prefix)
        self.assertIn(".TH", (root / "usr/share/man/man1/oshrun.farside.1").read_text())
        self.expect_ring(self.compile(root / "usr/share/pkgconfig", "farside", source), prefix)
        # CMake looks in /opt by itself.
        build = self.build_project(FIND, examples_in(prefix), f"-DCMAKE_PREFIX_PATH={root}/opt")
        self.expect_library(build / "ring", prefix)


class Source(User):
    def test_the_archive_is_whole(self):
        archive = self.cpack("--config", "CPackSourceConfig.cmake")
        self.assertEqual(archive.name, f"farside-{VERSION}.tar.gz")
        with tarfile.open(archive) as members:
            self.assertNotRegex("\n".join(members.getnames()), r"/\.git\b|CMakeCache|__pycache__")
        source = self.unpack(archive)
        self.assertTrue(os.access(source / ".ci/run", os.X_OK))
        # Configuring fails if a source of the tests, the examples or the manual is missing.
        output(CMAKE, "-S", source, "-B", self.folder / "build")

    def test_old_headers_of_pmix_cost_only_pmix(self):
        (self.folder / "pmix.h").write_text("typedef int pmix_status_t;\n")
        build = self.folder / "build"
        self.assertIn("too old", output(CMAKE, "-S", SOURCE, "-B", build, "-DBUILD_TESTING=OFF",
                                        "-DFARSIDE_MPI_SEARCH=OFF", f"-DPMIX_INCLUDE_DIR={self.folder}"))
        output(CMAKE, "--build", build, "--target", "farside_boot")

    def test_fetch_content(self):
        """The repository is made from the archive, so the checkout need not be one."""
        require("git")
        source = self.unpack(self.cpack("--config", "CPackSourceConfig.cmake"))
        for variable in [name for name in os.environ if name.startswith("GIT_")]:
            del os.environ[variable]
        os.environ.update(GIT_CONFIG_GLOBAL=os.devnull, GIT_CONFIG_NOSYSTEM="1")
        git = ["git", "-C", source, "-c", "user.name=test", "-c", "user.email="]
        for words in "init", "checkout -b main", "add .", "commit -m all":
            output(*git, *words.split())

        build = self.build_project(FETCH.replace("/path/to/farside", str(source)),
                                   source / "examples", "-DCMAKE_BUILD_TYPE=None",
                                   "-DFARSIDE_KERNEL_ARCH=sm_75")
        self.expect_library(build / "ring", build / "_deps/farside-build")
        cache = (build / "CMakeCache.txt").read_text()
        self.assertEqual(re.findall(r"^(?:BUILD_TESTING|CPACK_).*", cache, re.M), [])

        output(CMAKE, "--install", build, "--prefix", self.folder / "installed")
        shutil.rmtree(build)
        prefix = (self.folder / "installed").rename(self.folder / "moved again")
        output(prefix / "bin/oshcc", source / "examples/ring.c", "-o", self.folder / "ring")
        self.assertEqual(output(prefix / "bin/oshrun", "-n", 2, self.folder / "ring"), RING)


main()
