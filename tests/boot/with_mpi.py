"""Programs that use both MPI and OpenSHMEM, in every order."""
import tempfile
from pathlib import Path

from launchers import BUILD, HYDRA, OPEN_MPI, OSHRUN, SOURCE, Case, everybody, main, run

QUICK_START = {"OMPI_MCA_pml": "ob1", "OMPI_MCA_btl": "self,vader", "UCX_TLS": "self,sm"}
BOTH = "who ring mpi-sum"
ENDS = ("mpi-finalize ring finalize", "finalize mpi-sum mpi-finalize")


class Orders:
    program = None

    def setUp(self):
        self.launch.require(self)
        if not self.launch.compiler or self.preprocess("#include <mpi.h>").returncode != 0:
            self.skipTest(f"the headers of {self.launch.package} are not installed")
        if not self.program:
            folder = tempfile.TemporaryDirectory()
            self.addClassCleanup(folder.cleanup)
            type(self).program = f"{folder.name}/member"
            self.expect(run(BUILD / "bin/oshcc", "-DWITH_MPI", "-D_GNU_SOURCE", "-o", self.program,
                            "-I", SOURCE / "tests", SOURCE / "tests/boot/member.c",
                            f"-Wl,-rpath,{Path(self.launch.compiler).parents[1]}/lib",
                            env={"FARSIDE_CC": self.launch.compiler}))

    def preprocess(self, text):
        return run(self.launch.compiler, "-E", "-x", "c", "-", input=text)

    def job(self, steps, **variables):
        return self.launch(2, self.program, *steps.split(), env={**QUICK_START, **variables})

    def test_either_may_start_first_and_either_may_end_first(self):
        for start in ("mpi-init init", "init mpi-init"):
            for end in ENDS:
                with self.subTest(start=start, end=end):
                    self.expect(self.job(f"{start} {BOTH} {end}"), out=everybody(2))

    def oshrun(self, *words, start, **variables):
        return run(OSHRUN, "-n", 2, *words, *f"{start} {BOTH} {ENDS[0]}".split(),
                   env={**QUICK_START, **variables})

    def test_oshrun_gives_each_pe_its_rank(self):
        for words, start in (([self.program], "mpi-init init"),
                             (["env", "A=1", self.program], "init mpi-init")):
            self.expect(self.oshrun(*words, start=start), out=everybody(2))

    def test_an_mpi_that_oshrun_cannot_see_is_named(self):
        script = ["sh", "-c", f'{self.program} "$@"; exit $?', "sh"]
        for steps in "mpi-init init", "init mpi-init finalize mpi-finalize":
            result = run(OSHRUN, "-n", 2, *script, *steps.split(), env=QUICK_START)
            self.assertEqual(result.returncode, 1)
            self.assertIn("set FARSIDE_LAUNCHER to pmi for MPICH", result.stderr)
        if self.launch.protocol == "pmi":
            self.expect(self.oshrun(*script, start="mpi-init init", FARSIDE_LAUNCHER="pmi"),
                        out=everybody(2))

    def test_jobs_before_and_during_mpi(self):
        self.expect(self.job(f"init finalize mpi-init init {BOTH} finalize mpi-finalize"),
                    out=everybody(2))

    def test_a_job_after_mpi_runs_or_says_why_not(self):
        # libpmix may fail a fence while another process is still disconnecting.
        for before in ("", "init finalize") if self.launch is HYDRA else ("init finalize",):
            result = self.job(f"{before} mpi-init mpi-finalize init who ring finalize")
            if self.launch is HYDRA and result.returncode != 0:
                self.assertIn("MPI_Finalize has closed the connection", result.stderr)
            else:
                self.expect(result, out=everybody(2))

    def test_global_exit_works_before_and_during_mpi(self):
        for start in ("mpi-init init", "init"):
            self.assertEqual(self.job(f"{start} 1:global-exit=7 pause").returncode, 7)

    def test_an_exit_inside_mpi_still_ends_its_peers(self):
        result = self.job("mpi-init init finalize 1:pid 1:exit=0 pause")
        self.assertIn("1 is ", result.stdout)


class Mpich(Orders, Case):
    launch = HYDRA

    def test_it_may_start_second_through_the_relay_that_slurm_needs(self):
        for end in ENDS:
            self.expect(self.job(f"init mpi-init {BOTH} finalize init {end}", PMI_JOBID="1.0"),
                        out=everybody(2))


class OpenMpi(Orders, Case):
    launch = OPEN_MPI


main()
