"""Builds the Python package for pip. CMake compiles it, and the library goes inside the package."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from setuptools import Extension, setup  # type: ignore[import]
from setuptools.command.build_ext import build_ext  # type: ignore[import]

TOP = Path(__file__).resolve().parent
VERSION = re.findall(r"#define FAR_VERSION_\w+ (\d+)",
                     (TOP / "include/farside.h").read_text(encoding="utf-8"))


def compile_in(build: Path) -> None:
    if not shutil.which("cmake"):
        sys.exit("Building Farside needs CMake, and cmake is not on the PATH")
    subprocess.run(["cmake", "-S", str(TOP), "-B", str(build), "-DBUILD_TESTING=OFF",
                    "-DFARSIDE_MPI_SEARCH=OFF", "-DFARSIDE_KERNEL_ARCH=",
                    f"-DFARSIDE_PYTHON={sys.executable}"], check=True)
    if not (build / "lib/farside/python").exists():
        sys.exit(f"The headers of {sys.executable} are missing. Debian has them in python3-dev")
    jobs = os.environ.get("CMAKE_BUILD_PARALLEL_LEVEL") or str(len(os.sched_getaffinity(0)))
    subprocess.run(["cmake", "--build", str(build), "--parallel", jobs, "--target", "farside_python"],
                   check=True)


class BuildWithCMake(build_ext):  # type: ignore[misc]
    user_options = [*build_ext.user_options, ("prebuilt=", None, "a build folder to take files from")]
    prebuilt = None

    def build_extension(self, extension: Extension) -> None:
        build = Path(self.prebuilt or self.build_temp)
        if not self.prebuilt:
            compile_in(build)
        package = Path(self.get_ext_fullpath(extension.name)).parent
        (package / "lib/farside").mkdir(parents=True, exist_ok=True)
        shutil.copy(build / "lib/farside/python/farside/_native.abi3.so", package)
        shutil.copy(build / f"lib/libfarside.so.{VERSION[0]}", package / "lib")
        for module in build.glob("lib/farside/*.so"):
            shutil.copy(module, package / "lib/farside")


# The default folder, build/, is make's.
with tempfile.TemporaryDirectory() as scratch:
    setup(version=".".join(VERSION),
          packages=["farside"],
          package_dir={"farside": "src/python/farside"},
          package_data={"farside": ["py.typed", "*.pyi"]},
          include_package_data=False,
          ext_modules=[Extension("farside._native", [], py_limited_api=True)],
          cmdclass={"build_ext": BuildWithCMake},
          options={"build": {"build_base": scratch}, "egg_info": {"egg_base": scratch},
                   "bdist_wheel": {"py_limited_api": "cp311"}})
