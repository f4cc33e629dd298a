"""A PMI-1 launcher that answers badly, played by the test, and launches that cannot work."""
import os
import socket
import subprocess
from contextlib import suppress

from launchers import GATHER, OSHRUN, PATIENCE, PIPES, Case, main, run

GOOD = {
    "init": "cmd=response_to_init rc=0",
    "get_my_kvsname": "cmd=my_kvsname kvsname=store",
    "get_maxes": "cmd=maxes vallen_max=1024",
    "put": "cmd=put_result rc=0",
    "barrier_in": "cmd=barrier_out",
    "get": "cmd=get_result rc=0 value=CAAAAECK",  # a size, and PE 1's two bytes
    "finalize": "cmd=finalize_ack",
}


class Faults(Case):
    def serve(self, *sizes, **replies):
        """PE 0 of 2, whose connection is closed in place of a reply that is None."""
        ours, theirs = socket.socketpair()
        ours.settimeout(PATIENCE)
        place = {"PMI_FD": str(theirs.fileno()), "PMI_RANK": "0", "PMI_SIZE": "2"}
        with subprocess.Popen([GATHER, *sizes], env={**os.environ, **place}, text=True,
                              pass_fds=[theirs.fileno()], **PIPES) as pe:
            theirs.close()
            self.requests = []
            with ours, ours.makefile() as lines, suppress(ConnectionResetError):
                for line in lines:
                    self.requests.append(line.split()[0].removeprefix("cmd="))
                    reply = {**GOOD, **replies}[self.requests[-1]]
                    if reply is None:
                        break
                    ours.sendall(reply.encode() + b"\n")
            return self.finish(pe)

    def refused(self, result, cause):
        self.assertEqual(result.returncode, 1)
        self.assertIn(cause, result.stderr)

    def test_a_good_launcher_is_told_of_the_exit(self):
        self.expect(self.serve("1"), out=["0 of 2 by pmi"])
        self.assertEqual(self.requests, list(GOOD))

    def test_a_launcher_that_has_left_by_the_exit_does_no_harm(self):
        self.expect(self.serve("1", finalize=None), out=["0 of 2 by pmi"])

    def test_bad_replies_are_named(self):
        for request, reply, cause in (
            ("init", "cmd=response_to_init rc=-1", "response_to_init is a failure"),
            ("init", "hello", "where PMI-1 has cmd=response_to_init"),
            ("init", "x" * 5000, "reply has over"),
            ("get_my_kvsname", "cmd=my_kvsname", "no usable name"),
            ("get_my_kvsname", "cmd=my_kvsname kvsname=" + "x" * 1000, "no usable name"),
            ("get_maxes", "cmd=maxes vallen_max=2", "hold only 2 characters"),
            ("put", "cmd=put_result rc=1 msg=store_is_full", "store_is_full"),
            ("barrier_in", None, "is closed"),
            ("get", "cmd=get_result rc=0 value=g", "garbled what PE 1 gave"),
            ("get", "cmd=get_result rc=0 value=CAAAAEC", "garbled what PE 1 gave"),
            ("get", "cmd=get_result rc=0", "garbled what PE 1 gave"),
        ):
            with self.subTest(cause):
                self.refused(self.serve("1", **{request: reply}), cause)

    def test_bad_variables_are_named(self):
        place = {"PMI_FD": "1", "PMI_RANK": "0", "PMI_SIZE": "2"}
        self.refused(run(GATHER, env=place), "a wrapper closed the descriptor")
        self.refused(run(GATHER, env={**place, "PMI_RANK": "x"}), 'PMI_RANK is "x"')
        self.refused(run(GATHER, env={**place, "PMI_RANK": "2"}), "PMI_SIZE is 2")

    def test_tasks_of_srun_do_not_run_alone_unless_told(self):
        tasks = {"SLURM_STEP_NUM_TASKS": "4"}
        self.refused(run(GATHER, env=tasks), "give it --mpi=pmix or --mpi=pmi2")
        self.expect(run(GATHER, env={**tasks, "FARSIDE_LAUNCHER": "none"}), out=["0 of 1 by none"])

    def test_other_launchers_are_named(self):
        for variable, value, name in (
                ("PALS_RANKID", "0", "PALS"), ("ALPS_APP_PE", "0", "ALPS"), ("PMI_PORT", "x:1", "-pmi-port"),
                ("JSM_NAMESPACE_SIZE", "2", "jsrun"), ("FLUX_JOB_SIZE", "2", "Flux"),
                ("MV2_COMM_WORLD_SIZE", "2", "mpirun_rsh"), ("OMPI_COMM_WORLD_SIZE", "2", "Open MPI"),
                ("PMI_SIZE", "2", "no PMI_FD")):
            self.refused(run(GATHER, env={variable: value}), name)
            self.expect(run(OSHRUN, GATHER, env={variable: value}), out=["0 of 1 by oshrun"])
        self.expect(run(GATHER, env={"FLUX_JOB_SIZE": "1"}), out=["0 of 1 by none"])


main()
