"""Run by both members of a job: operations, notifications and collectives."""
import asyncio
import re
from contextlib import suppress
from pathlib import Path

import numpy as np

import farside
from common import IS_OVER_NETWORK, Case, is_held
from harness import main

job = farside.join()
team = job.team
me, other = team.rank, 1 - team.rank


def eventfd_ids():
    ids = []
    for info in Path("/proc/self/fdinfo").iterdir():
        with suppress(OSError):  # another thread has closed it
            ids += re.findall(r"eventfd-id: *(\d+)", info.read_text())
    return ids


class Operations(Case):
    def test_puts_gets_and_lists(self):
        for mine in farside.zeros((4, 50_000), np.int64), np.zeros((4, 50_000), np.int64):
            data = np.arange(mine.size).reshape(mine.shape)
            with team.expose(mine) as region:
                part, row = region[other], mine[0].nbytes
                self.assertEqual((part.size, part.way), (mine.nbytes, "wire" if IS_OVER_NETWORK else
                                                         "agent" if mine.flags.owndata else "direct"))
                part.put(0, data[0] + me)
                part.put_list((index * row, data[index] + me) for index in (3, 1, 2))
                region.flush()
                team.barrier()
                self.assertTrue(np.array_equal(mine, data + other))
                back = np.zeros_like(mine)
                for operation in part.get(0, back[:2]), part.get_list(zip((2 * row, 3 * row), back[2:])):
                    operation.wait(30)
                    self.assertTrue(operation.done())
                self.assertTrue(np.array_equal(back, data + me))

    def test_atomics(self):
        with team.expose(words := farside.zeros(8, np.int64)) as region:
            seen = np.array([each.wait() for each in [region[0].atomic(0, "sum", 1) for _ in range(300)]])
            team.gather(everybody := np.zeros(600, int), seen)
            self.assertEqual(sorted(everybody), list(range(600)))
            part = region[other]
            self.assertEqual([part.compare_swap(8, 1, 9).wait(), part.compare_swap(8, 0, -5).wait(),
                              part.atomic(8, "read", dtype="uint8").wait()], [0, 0, 251])
            part.atomic(16, "sum", 1.5, dtype="float64").wait()
            self.assertEqual(part.atomic(16, "max", 1, dtype="float64").wait(), 1.5)
            part.accumulate(32, "sum", np.arange(4)).wait()
            part.accumulate(32, "product", np.full(4, 3), old=(old := np.zeros(4, int))).wait()
            team.barrier()
            self.assertEqual((list(old), list(words[4:])), ([0, 1, 2, 3], [0, 3, 6, 9]))
        with team.expose(wide := farside.zeros(2, complex), locked_atomics=True) as region:
            region[other].accumulate(0, "sum", np.array([1j, 2]))
        self.assertEqual(list(wide), [1j, 2])

    def test_notifications(self):
        with team.expose(mine := bytearray(4), notifications=8) as region:
            self.assertRaisesRegex(farside.Timeout, "a notification", region.receive, 0)
            team.barrier()
            region[other].put(0, b"ab", notify=2**64 - 1)
            self.assertEqual((region.receive(), mine), ((2**64 - 1, other), b"ab\0\0"))
            region[other].get_list([(0, back := bytearray(2))], notify=0).wait()
            self.assertEqual((region.receive().value, back), (0, b"ab"))

    def test_asyncio(self):
        async def receive(region):
            return [(await region.receive_async()).value for _ in range(200)]

        async def exchange(region):
            puts = [region[other].put(index, bytes([index % 256]), notify=index) for index in range(400)]
            first, second, *_ = await asyncio.gather(receive(region), receive(region), *puts[::2],
                                                     region.flush_async())
            self.assertTrue(all(put.done() for put in puts))
            self.assertEqual(sorted(first + second), list(range(400)))
            return await region[other].atomic(7, "read", dtype="uint8")

        with team.expose(farside.alloc(400), notifications=16) as region:
            self.assertEqual(asyncio.run(exchange(region)), 7)
        left = eventfd_ids()  # the loop watched copies of the library's descriptors
        self.assertEqual(len(left), len(set(left)))

    def test_a_backlog_is_posted_though_nobody_waits(self):
        with team.expose(counts := farside.zeros(1, np.int64), notifications=1) as region:
            if me == 0:
                for value in range(300):
                    region[1].put(0, b"", notify=value)
            team.barrier()
            if me == 1:
                self.assertEqual([region.receive(30).value for _ in range(300)], list(range(300)))
                region[0].atomic(0, "sum", 1)
            else:
                self.eventually(lambda: counts[0] == 1)

    def test_an_operation_is_done_however_many_completions_are_unread(self):
        with team.expose(bytearray(1), notifications=1) as region, team.expose(bytearray(b"x")) as later:
            puts = [region[1].put(0, b"", notify=0) for _ in range(120 * (me == 0))]
            team.barrier()
            for _ in range(120 * (me == 1)):
                region.receive(30)
            team.barrier()
            if me == 0:
                # The answer follows those of the puts, and the package reads no completion meanwhile.
                later[1].accumulate(0, "or", b"\0", old=(answer := bytearray(1)))
                self.eventually(lambda: answer == b"x")
                self.assertTrue(puts[-1].done())

    def test_threads_wait_for_each_others_events(self):
        with team.expose(count := np.zeros(1, np.int64)) as region:
            async def add():
                for _ in range(50):
                    await region[other].atomic(0, "sum", 1)

            def add_and_block():
                for _ in range(50):
                    region[other].atomic(0, "sum", 1).wait()

            for thread in [self.start_thread(work) for work in 2 * [add_and_block, lambda: asyncio.run(add())]]:
                thread.join()
        self.assertEqual(count[0], 200)


class Collectives(Case):
    def test_each(self):
        mine, result = np.array([1 + me, 10.0]), np.zeros(2)
        team.reduce(result, mine)
        self.assertEqual(list(result), [3, 20])
        team.scan(result, mine, "product")
        self.assertEqual(list(result), [[1, 10], [2, 100]][me])
        team.scan(result, mine, exclusive=True)
        self.assertEqual(list(result), [[0, 0], [1, 10]][me])
        team.alltoall(result, mine)
        self.assertEqual(list(result), [[1, 2], [10, 10]][me])
        team.broadcast(text := b"root" if me == 1 else bytearray(4), root=1)
        self.assertEqual(text, b"root")
        self.assertEqual((team.gather(text := bytearray(4), [b"a", b"bc"][me]), text), (3, b"abc\0"))

    def test_a_gather_that_would_overrun_one_member_fails_on_all(self):
        self.assertRaisesRegex(farside.ArgumentError, "have 8 bytes, and a destination only 7",
                               team.gather, bytearray(7 + me), b"1234")

    def test_a_gather_from_the_wrong_place_fails_on_all_and_changes_nothing(self):
        for size in 2, 1 << 18:
            whole = farside.zeros(4 * size, np.uint8)
            whole.fill(1 + me)
            destination = whole[size:3 * size]
            for start in 1, size, 2 * size - 1, 3 * size - 1:
                self.assertRaisesRegex(farside.ArgumentError, "source of member 1 overlaps", team.gather,
                                       destination, whole[start if me else size:][:size])
            self.assertEqual(set(whole), {1 + me})
            for start in 0, 3 * size, (1 + me) * size:
                team.gather(destination, whole[start:][:size])
                self.assertTrue(np.array_equal(destination, np.repeat([1, 2], size)))

    def test_members_that_disagree_overrun_nothing(self):
        for size in 8, 100_000:
            pair, whole = team.subteam([0, 1]), bytearray([1 - me]) * 2 * size
            try:
                pair.broadcast(memoryview(whole)[:size * (2 - me)])
            except farside.Error:
                pass
            self.assertEqual(whole[size:], bytes([1 - me]) * size)

    def test_teams(self):
        self.assertEqual(job.node_team.size, 1 if IS_OVER_NETWORK else 2)
        with team.subteam([1, 0]) as backwards:
            backwards.gather(ranks := bytearray(2), bytes([me]))
            self.assertEqual((backwards.rank, ranks), (other, b"\1\0"))


class Interruptions(Case):
    def test_a_collective_goes_on_and_keeps_its_buffers(self):
        pair, buffer = team.subteam([0, 1]), bytearray([me])
        if me == 0:
            self.expect_interruption("result", lambda: pair.broadcast(buffer, root=1))
            self.eventually(lambda: is_held(buffer))
        team.barrier()
        if me == 1:
            pair.broadcast(buffer, root=1)
        pair.close()
        self.assertEqual(buffer, b"\1")

    def test_waits(self):
        with team.expose(bytearray(1), notifications=1) as region:
            self.expect_interruption("receive", region.receive)
            team.barrier()
            region[other].put(0, b"", notify=1).wait()
            held_up = region[other].put(0, source := bytearray(1), notify=2)
            self.assertRaises(farside.Timeout, held_up.wait, 0.001)
            self.expect_interruption("wait", held_up.wait)
            self.expect_interruption("finish", region.flush)
            self.expect_interruption("finish", region.close)
            self.assertTrue(is_held(source))
            team.barrier()
            self.assertEqual([region.receive().value for _ in range(2)], [1, 2])
            held_up.wait()
            self.assertFalse(is_held(source))


def tearDownModule():
    job.close()


main()
