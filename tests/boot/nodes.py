"""Start-up on simulated nodes whose processes differ, by each way of exchanging."""
from launchers import BUILD, HYDRA, MEMBER, OPEN_MPI, OSHRUN, Case, main, run

STEPS = ("init", "ring", "place", "finalize")


class Nodes:
    def start(self, *settings, steps=STEPS):
        """One PE for each string of settings. Nodes have two PEs unless those say otherwise."""
        words = []
        for own in settings:
            words += [":", "-n", "1", "env", "FARSIDE_NODE_SIZE=2", *own.split(), MEMBER, *steps]
        return run(self.path, *words[1:])

    def expect_node_sizes(self, result, sizes):
        self.expect(result)
        found = sorted((int(line.split()[0]), int(line.split()[-1]))
                       for line in result.stdout.splitlines())
        self.assertEqual(found, list(enumerate(sizes)))

    def expect_refusal(self, result, *words):
        self.assertNotEqual(result.returncode, 0)
        for word in words:
            self.assertIn(word, result.stderr)

    def test_a_placement_that_follows_no_rule_and_a_second_start(self):
        first = "FARSIDE_NODE_SIZE=100"
        result = self.start(first, first, "", "", first, "", steps=(*STEPS, "init", "ring", "finalize"))
        self.expect_node_sizes(result, [3, 3, 2, 2, 3, 1])

    def test_what_one_process_asks_for_applies_to_all(self):
        if not (BUILD / "lib/farside/ucx.so").exists():
            self.skipTest("the ucx module is not built")
        over_tcp = "UCX_TLS=tcp,self"
        result = self.start(f"{over_tcp} SHMEM_DEBUG=1", over_tcp, f"{over_tcp} FARSIDE_TRANSPORT=ucx")
        self.assertEqual(result.returncode, 0, result.stderr)
        self.assertIn("2 nodes, joined by ucx", result.stderr)

    def test_a_fault_on_one_process_is_named(self):
        for settings, words in (
                (("", "FARSIDE_TRANSPORT=tcp", "FARSIDE_TRANSPORT=ofi"),
                 ["FARSIDE_TRANSPORT is tcp on process 1, but ofi on process 2"]),
                (("", "", "FARSIDE_CHECK=on"), ["FARSIDE_CHECK is given to process 2, but not to process 0"]),
                (("", "FARSIDE_WAY=absent", ""), ["FARSIDE_WAY"]),
                (("", "", "", "FARSIDE_INTERFACE=absent0"), ["spans 2 nodes", "Tried tcp", "absent0"])):
            with self.subTest(words[0]):
                self.expect_refusal(self.start(*settings), *words)


class Oshrun(Nodes, Case):
    path = OSHRUN


class Hydra(Nodes, Case):
    path = HYDRA.path

    def setUp(self):
        HYDRA.require(self)


class OpenMpi(Nodes, Case):
    path = OPEN_MPI.path

    def setUp(self):
        OPEN_MPI.require(self)

    def test_addresses_may_be_fetched_on_first_use(self):
        fetch = "FARSIDE_ADDRESS_TABLE=0"
        result = self.start(fetch, fetch, fetch, fetch, "", "", steps=(*STEPS, "init", "ring", "finalize"))
        self.expect_node_sizes(result, [2] * 6)


main()
