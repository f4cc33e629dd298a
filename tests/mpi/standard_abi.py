"""The layer on the standard ABI of MPI 5, which needs a build of its own and an mpicc_abi."""
import os
import shutil
from pathlib import Path

from harness import SOURCE, main
from products import Case, output, require

CMAKE = os.environ["CMAKE"]


class Abi(Case):
    def test_a_program_of_that_wrapper_is_served(self):
        require("mpicc_abi")
        wrapper = Path(shutil.which("mpicc_abi")).resolve()
        build, program = self.folder / "build", self.folder / "plain"
        output(CMAKE, "-S", SOURCE, "-B", build, "-DBUILD_TESTING=OFF", "-DCMAKE_BUILD_TYPE=None",
               "-DFARSIDE_KERNEL_ARCH=", "-DFARSIDE_MPI_SEARCH=OFF",
               f"-DFARSIDE_MPI_COMPILERS={wrapper}")
        output(CMAKE, "--build", build, "--parallel", 2, "--target", "farside-mpi-abi1",
               "farside_command")
        output(wrapper, SOURCE / "tests/mpi/plain.c", "-o", program, env={"MPICH_CC": os.environ["CC"]})
        report = output(wrapper.with_name("mpiexec"), "-n", 2, build / "bin/farside", "mpi",
                        "--report", program, timeout=60)
        self.assertIn("MPI_Win_allocate on 2 ranks: served by Farside: direct for 2 pairs", report)


main()
