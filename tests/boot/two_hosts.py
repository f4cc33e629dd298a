"""Jobs on two hosts, which are network namespaces with two links: the launcher's and the job's."""
import os
import re
import secrets
import shutil
import signal
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from launchers import BUILD, HYDRA, MEMBER, OPEN_MPI, OSHRUN, PIPES, SOURCE, Case, main, run

REMOTE_SHELL = str(SOURCE / "tests/boot/remote_shell.sh")
LINKS = ("control", "data")
VARIABLES = {
    "HYDRA_LAUNCHER": "ssh",
    "HYDRA_LAUNCHER_EXEC": REMOTE_SHELL,
    "HYDRA_IFACE": "control",
    "OMPI_MCA_plm_rsh_agent": REMOTE_SHELL,
    "OMPI_MCA_oob_tcp_if_include": "control",
    "PRTE_MCA_plm_ssh_agent": REMOTE_SHELL,
    "PRTE_MCA_prte_if_include": "control",
    "FARSIDE_INTERFACE": "data",
    "MPIEXEC_TIMEOUT": "60",
}
# mpirun and its child both set the child's group, and mpirun warns if it comes too late.
SETPGID_WARNING = re.compile(r".*plm:[rs]sh: Warning: setpgid.*\n")
ON_HOST = 'hostname "$0" && exec "$@"'


class Hosts:
    def setUp(self):
        self.launcher.require(self)
        if not all(shutil.which(program) for program in ("ip", "unshare", "hostname")):
            self.skipTest("ip, unshare or hostname is not installed")
        self.hosts = [f"farside-{secrets.token_hex(4)}-{letter}" for letter in "ab"]
        for host in self.hosts:
            self.make_host(host)
        for network, link in enumerate(LINKS):
            self.make_link(link, f"10.77.{network}")
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)

    def make_host(self, host):
        result = run("ip", "netns", "add", host)
        if result.returncode != 0:
            self.skipTest(f"no right to make a network namespace: {result.stderr.strip()}")
        self.addCleanup(self.remove_host, host)
        self.ip(host, "link set lo up")

    def processes_on(self, host):
        return [int(pid) for pid in run("ip", "netns", "pids", host).stdout.split()]

    def remove_host(self, host):
        for pid in self.processes_on(host):
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        self.expect(run("ip", "netns", "delete", host))

    def ip(self, host, command):
        self.expect(run("ip", "-n", host, *command.split()))

    def make_link(self, link, network):
        self.ip(self.hosts[0], f"link add {link} type veth peer name {link} netns {self.hosts[1]}")
        for number, host in enumerate(self.hosts, 1):
            self.ip(host, f"address add {network}.{number}/24 dev {link}")
            self.ip(host, f"link set {link} up")
        # Launchers and providers pass over a link that has no carrier yet.
        for host in self.hosts:
            self.eventually(lambda: self.state_of(host, link) == "up")

    def state_of(self, host, link):
        """`ip link show` opens every namespace, and complains of one that is just being made."""
        result = run("ip", "netns", "exec", host, "cat", f"/sys/class/net/{link}/operstate")
        self.expect(result)
        return result.stdout.strip()

    def begin(self, *command, **variables):
        first = self.hosts[0]
        enter = ["ip", "netns", "exec", first, "unshare", "--uts", "sh", "-c", ON_HOST, first]
        variables["FARSIDE_LAUNCHER"] = self.launcher.protocol
        job = subprocess.Popen([*enter, *command], env={**os.environ, **VARIABLES, **variables},
                               text=True, **PIPES)
        self.addCleanup(job.stdout.close)
        self.addCleanup(job.stderr.close)
        self.addCleanup(job.wait)
        self.addCleanup(job.kill)
        return job

    def finish(self, job):
        result = super().finish(job)
        result.stderr = SETPGID_WARNING.sub("", result.stderr)
        return result

    def expect_two_on_each(self, *launch):
        job = self.begin(*launch, MEMBER, "init", "place", "ring", "finalize", "init", "ring",
                         "finalize")
        self.expect(self.finish(job),
                    out=[f"{pe} on {self.hosts[pe // 2]} with 2" for pe in range(4)])

    def begin_barriers(self, time_out):
        """One PE on each host, until the file `end` exists. Gives the job and the second's pid."""
        job = self.begin(OSHRUN, "--host", ",".join(self.hosts), "--timeout", "60", MEMBER, "init",
                         "ring", "1:pid", "flush", f"until={self.folder}/end", "finalize",
                         FARSIDE_TIMEOUT=str(time_out))
        line = job.stdout.readline()
        self.assertRegex(line, r"^1 is \d+$", line or job.stderr.read())
        return job, int(line.split()[2])


class TwoHosts(Hosts):
    def test_the_launcher_itself(self):
        slots = ",".join(f"{host}:2" for host in self.hosts)
        self.expect_two_on_each(self.launcher.path, "-n", "4", *self.options, slots)

    def test_oshrun_with_a_host_file(self):
        file = self.folder / "hosts"
        file.write_text(f"{self.hosts[0]} slots=2\n{self.hosts[1]}:2\n")
        self.expect_two_on_each(OSHRUN, "--hostfile", file, "--timeout", "60")

    def test_oshrun_places_pes_as_its_options_say(self):
        hosts = ["-H", ",".join(f"{host}:2" for host in self.hosts)]
        steps = [MEMBER, "init", "place", "ring", "finalize"]
        self.expect_two_on_each(OSHRUN, *hosts, "-n", "1", *steps, "init", "ring", "finalize", ":",
                                "-n", "3")
        self.expect(self.finish(self.begin(OSHRUN, *hosts, "--map-by", "node", *steps)),
                    out=[f"{pe} on {self.hosts[pe % 2]} with 2" for pe in range(4)])

    def test_a_cut_link_ends_the_job_and_names_the_peer(self):
        job, _ = self.begin_barriers(time_out=2)
        self.ip(self.hosts[1], "link set data down")
        result = self.finish(job)
        self.assertEqual(result.returncode, 1, result.stderr)
        self.assertRegex(result.stderr, r"PE 0: .*process 1 |PE 1: .*process 0 ")
        self.eventually(lambda: not any(self.processes_on(host) for host in self.hosts))

    def test_a_peer_that_stops_for_less_than_the_time_out_is_waited_for(self):
        job, peer = self.begin_barriers(time_out=8)
        os.kill(peer, signal.SIGSTOP)
        time.sleep(2)
        os.kill(peer, signal.SIGCONT)
        (self.folder / "end").touch()
        self.expect(self.finish(job), out=[])


class Hydra(TwoHosts, Case):
    launcher = HYDRA
    options = ["-hosts"]

    def test_a_peer_that_was_never_probed_is_seen_to_be_dead(self):
        """Its only neighbour is stopped, and its shell hides the death from the launcher."""
        if not (BUILD / "lib/farside/ofi.so").exists():
            self.skipTest("the ofi module is not built")
        go = self.folder / "go"
        job = self.begin(self.launcher.path, "-n", "3", "-hosts", "{}:1,{}:2".format(*self.hosts),
                         "sh", "-c", '"$@"; sleep 60', "sh", MEMBER, "init", "pid", "flush",
                         "1:pause", "2:pause", f"shell=until [ -e {go} ]; do sleep 0.05; done",
                         "get=2", FARSIDE_TRANSPORT="ofi", FARSIDE_TIMEOUT="0")
        pids = dict(job.stdout.readline().split()[::2] for _ in range(3))
        os.kill(int(pids["1"]), signal.SIGSTOP)
        os.kill(int(pids["2"]), signal.SIGKILL)
        go.touch()
        self.assertRegex(self.finish(job).stderr, r"PE 0: .*process 2 of the job has died")

    def test_nvshmem_joins_by_a_unique_id_with_no_launcher(self):
        pipe = 'ip netns exec "$1" "$0" two_hosts | ip netns exec "$2" "$0" two_hosts second'
        self.expect(run("bash", "-o", "pipefail", "-c", pipe, BUILD / "tests/bin/nvshmem_on_double",
                        *self.hosts, env={"FARSIDE_INTERFACE": "data",
                                          "LD_LIBRARY_PATH": str(BUILD / "tests/gpu/double")}))


class OpenMpi(TwoHosts, Case):
    launcher = OPEN_MPI
    options = ["-x", "FARSIDE_INTERFACE", "--map-by", "slot", "--host"]

    def test_addresses_are_fetched_from_the_other_host(self):
        hosts = ",".join(f"{host}:2" for host in self.hosts)
        self.expect_two_on_each(OSHRUN, "-H", hosts, "-x", "FARSIDE_ADDRESS_TABLE=0")


class Bench(Hosts, Case):
    launcher = HYDRA

    def test_the_rows_cross_the_link(self):
        job = self.begin("env", "-C", self.folder, SOURCE / "bench/compare", BUILD, "--hosts",
                         ",".join(self.hosts), "--no-system-peers", "--rounds", "1", "put_4m")
        result = self.finish(job)
        self.assertEqual(result.returncode, 0, result.stdout + result.stderr)
        self.assertRegex(result.stdout, r"ns, 2 hosts .*\nput_4m +[\d,.]+ ")
        received = run("ip", "netns", "exec", self.hosts[1], "cat",
                       "/sys/class/net/data/statistics/rx_bytes")
        self.assertGreater(int(received.stdout), 4 << 20)
        self.assertEqual(list(self.folder.iterdir()), [])


main()
