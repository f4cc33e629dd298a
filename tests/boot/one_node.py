"""Jobs on one node under Hydra and Open MPI's mpirun."""
import sys

from launchers import (GATHER, HYDRA, MEMBER, OPEN_MPI, OSHRUN, SHELL, Case, everybody, main, run)

WHO = ["init", "who", "ring", "finalize"]
WHO_COMMAND = " ".join([f"'{MEMBER}'", *WHO])
# A wrapper that closes the descriptors that it does not know.
CLOSER = [sys.executable, "-c", "import subprocess, sys; sys.exit(subprocess.call(sys.argv[1:]))"]


class Jobs:
    def setUp(self):
        self.launch.require(self)

    def test_gathers_any_size_among_few_and_many(self):
        for pes in (1, 3, 17):
            self.expect(self.launch(pes, GATHER, 1, 4, 43, 200, 685, 700, 2000),
                        out=[f"{who} by {self.launch.protocol}" for who in everybody(pes)])

    def test_a_job_starts_twice_and_leaves_the_surroundings_alone(self):
        self.expect(self.launch(3, *SHELL, MEMBER, "traceless-init", "finalize", *WHO),
                    out=everybody(3))

    def test_global_exit_gives_its_status_and_keeps_its_output(self):
        for status in (0, 7):
            result = self.launch(3, MEMBER, "init", "1:who", f"1:global-exit={status}", "pause")
            self.assertEqual((result.returncode, result.stdout), (status, "1 of 3\n"))

    def test_global_exit_flushes_the_output_of_pes_that_are_away(self):
        result = self.launch(3, MEMBER, "init", "2:who", "ring", "1:global-exit=7", "pause")
        self.assertEqual((result.returncode, result.stdout), (7, "2 of 3\n"))

    def test_an_exit_inside_the_job_ends_it(self):
        for status, expected, others in ((0, 1, "ring"), (3, 3, "pause")):
            result = self.launch(2, MEMBER, "init", f"1:exit={status}", others)
            self.assertEqual(result.returncode, expected)
            self.assertIn(f"PE 1 exited with status {status} without finalizing", result.stderr)

    def test_a_return_from_main_finalizes(self):
        self.expect(self.launch(3, MEMBER, "init", "ring", "who"), out=everybody(3))

    def test_a_death_ends_the_job(self):
        self.assertNotEqual(self.launch(2, MEMBER, "init", "1:kill", "pause").returncode, 0)

    def test_a_status_after_the_job_is_kept(self):
        self.assertEqual(self.launch(2, MEMBER, "init", "finalize", "1:exit=3").returncode, 3)

    def test_children_of_a_pe_run_alone(self):
        child = f"shell={WHO_COMMAND}"
        self.expect(self.launch(2, MEMBER, "init", "fork", child, "finalize", child, *WHO),
                    out=everybody(2) + 4 * everybody(1))

    def test_a_pe_may_start_a_job_under_any_launcher(self):
        for inner in filter(None, (OSHRUN, HYDRA.path)):
            child = f"0:shell='{inner}' -n 2 {WHO_COMMAND}"
            self.expect(self.launch(2, MEMBER, "init", child, "ring", "finalize"), out=everybody(2))

    def test_the_innermost_launcher_counts(self):
        self.expect(self.launch(1, OSHRUN, "-n", 3, MEMBER, *WHO), out=everybody(3))
        self.expect(run(OSHRUN, self.launch.path, "-n", 3, MEMBER, *WHO), out=everybody(3))

    def test_a_child_of_oshruns_pe_does_not_take_the_outer_place(self):
        child = f"shell='{GATHER}'"
        self.expect(self.launch(1, OSHRUN, MEMBER, "init", child, "finalize"),
                    out=["0 of 1 by none"])

    def test_the_setting_overrides(self):
        protocol = self.launch.protocol
        self.expect(self.launch(2, GATHER, env={"FARSIDE_LAUNCHER": "none"}),
                    out=2 * ["0 of 1 by none"])
        self.expect(self.launch(1, OSHRUN, GATHER, env={"FARSIDE_LAUNCHER": protocol}),
                    out=[f"0 of 1 by {protocol}"])
        result = run(GATHER, env={"FARSIDE_LAUNCHER": protocol})
        self.assertEqual(result.returncode, 1)
        self.assertIn("FARSIDE_LAUNCHER names a launcher that did not start", result.stderr)


class Hydra(Jobs, Case):
    launch = HYDRA

    def test_a_closed_descriptor_is_an_error(self):
        result = HYDRA(1, *CLOSER, MEMBER, *WHO)
        self.assertEqual(result.returncode, 1)
        self.assertIn("a wrapper closed the descriptor", result.stderr)

    def test_the_port_model_is_refused(self):
        result = run(HYDRA.path, "-pmi-port", "-n", 1, MEMBER, *WHO)
        self.assertEqual(result.returncode, 1)
        self.assertIn("leave out Hydra's -pmi-port", result.stderr)


class OpenMpi(Jobs, Case):
    launch = OPEN_MPI

    def test_it_may_run_under_hydra(self):
        HYDRA.require(self)
        self.expect(HYDRA(1, OPEN_MPI.path, "-n", 2, *CLOSER, MEMBER, *WHO), out=everybody(2))

    def test_a_launcher_that_has_gone_is_an_error(self):
        result = run(MEMBER, *WHO, env={"PMIX_NAMESPACE": "gone", "PMIX_RANK": "0"})
        self.assertEqual(result.returncode, 1)
        self.assertIn("the launcher's PMIx_Init failed", result.stderr)


main()
