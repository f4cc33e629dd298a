"""Jobs of one that publish and connect, while their peers stall and die."""
import asyncio
import gc
import subprocess
import sys
import threading

import farside
from common import IS_OVER_NETWORK, Case, is_held, python
from harness import main

SIZE = 1 << 20
CONTENTS = bytes(range(256)) * (SIZE // 256)
WORKER = f"""if True:
    import farside, sys
    memory = bytearray(range(256)) * {SIZE // 256}
    region = farside.join().team.expose(memory, notifications=1)
    for line in sys.stdin:
        print(eval(line), flush=True)
    """


class Worker(subprocess.Popen):
    def __init__(self):
        super().__init__([sys.executable, "-c", WORKER], text=True, stdin=subprocess.PIPE,
                         stdout=subprocess.PIPE)
        self.descriptor = bytes.fromhex(self.ask("region.publish().hex()"))

    def ask(self, expression):
        print(expression, file=self.stdin, flush=True)
        return self.stdout.readline().strip()


class Service(Case):
    @classmethod
    def setUpClass(cls):
        cls.worker = cls.enterClassContext(Worker())

    def setUp(self):
        self.job = self.join()

    def connect_to_new_worker(self):
        worker = self.enterContext(Worker())
        return worker, self.job.connect(worker.descriptor, 30)

    def stall(self, connection):
        """Returns an operation that cannot complete, and its buffer. The worker is stopped."""
        buffer = bytearray(8)
        return connection.accumulate(0, "or", buffer), buffer

    def test_all_operations_and_then_a_withdrawal(self):
        worker, connection = self.connect_to_new_worker()
        self.assertEqual((connection.size, connection.read_only), (SIZE, False))
        connection.get(0, whole := bytearray(SIZE)).wait()
        self.assertEqual(whole, CONTENTS)
        connection.put_list([(0, b"ab"), (4, b"cd")], notify=7).wait()
        self.assertEqual(connection.atomic(2, "sum", 8, dtype="uint8").wait(), 2)
        self.assertEqual(worker.ask("region.receive(), list(memory[:6])"),
                         "(Notification(value=7, rank=None), [97, 98, 10, 3, 99, 100])")
        worker.ask("region.withdraw()")
        self.assertRaises(farside.Error, lambda: connection.put(0, b"x").wait())
        self.assertEqual(worker.ask("memory[0]"), "97")
        self.assertRaisesRegex(farside.DescriptorError, "withdrawn", self.job.connect,
                               worker.descriptor, 30)
        for damaged in b"", worker.descriptor[:-1], bytes(10_000):
            self.assertRaisesRegex(farside.DescriptorError, "damaged", self.job.connect, damaged)

    def test_a_connection_is_never_direct(self):
        connection = self.job.connect(self.join().team.expose(farside.alloc(8)).publish(), 30)
        self.assertEqual(connection.way, "wire" if IS_OVER_NETWORK else "agent")

    def test_a_stalled_peer_holds_up_neither_the_loop_nor_another_peer(self):
        async def read(stalled, healthy):
            buffers = [bytearray(SIZE // 16) for _ in range(200)]
            stuck = [self.stall(stalled)[0], *(stalled.get(0, buffer) for buffer in buffers)]
            await healthy.get(0, whole := bytearray(SIZE))
            self.assertEqual(whole, CONTENTS)
            self.assertFalse(stuck[0].done())
            failures = asyncio.gather(*stuck, return_exceptions=True)
            await asyncio.sleep(0)
            stalled.close()
            self.assertFalse(any(map(is_held, buffers)))
            outcomes = await failures
            self.assertIsInstance(outcomes[0], farside.PeerError)
            for outcome, buffer in zip(outcomes[1:], buffers):  # a neighbour may copy by itself
                self.assertTrue(isinstance(outcome, farside.PeerError) or buffer == CONTENTS[:len(buffer)])

        (_, healthy), stalled = self.connect_to_new_worker(), self.job.connect(self.worker.descriptor, 30)
        with self.stopped(self.worker.pid):
            asyncio.run(read(stalled, healthy))

    def test_a_cancelled_await_keeps_the_buffer_until_the_operation_ends(self):
        async def cancel(connection):
            with self.stopped(self.worker.pid):
                operation, buffer = self.stall(connection)
                with self.assertRaises(TimeoutError):
                    await asyncio.wait_for(operation, 0.001)
                del operation
                gc.collect()
                self.assertTrue(is_held(buffer))
            while is_held(buffer):
                await asyncio.sleep(0.001)

        with self.job.connect(self.worker.descriptor, 30) as connection:
            asyncio.run(asyncio.wait_for(cancel(connection), 30))

    def test_connecting_to_a_stalled_peer(self):
        async def connect_meanwhile():
            with self.stopped(self.worker.pid):
                self.assertRaises(farside.Timeout, self.job.connect, self.worker.descriptor, 0.01)
                self.expect_interruption("result", lambda: self.job.connect(self.worker.descriptor, 30))
                task = asyncio.create_task(self.job.connect_async(self.worker.descriptor, 30))
                await asyncio.sleep(0.001)
                self.assertFalse(task.done())
            return (await task).size

        self.assertEqual(asyncio.run(connect_meanwhile()), SIZE)

    def test_closing_the_job_waits_for_no_stalled_peer(self):
        connection = self.job.connect(self.worker.descriptor, 30)
        threads = threading.active_count()
        with self.stopped(self.worker.pid):
            operation, buffer = self.stall(connection)
            self.assertRaises(TimeoutError, asyncio.run,
                              asyncio.wait_for(self.job.connect_async(self.worker.descriptor, 1000), 0.01))
            self.job.close()
            self.assertRaisesRegex(farside.PeerError, "closed", operation.wait)
            self.assertFalse(is_held(buffer))
        self.eventually(lambda: threading.active_count() <= threads)

    def test_closing_the_job_waits_for_no_connect_that_has_just_begun(self):
        async def close_at_once():
            task = asyncio.create_task(self.job.connect_async(self.worker.descriptor, 1000))
            await asyncio.sleep(0)
            self.job.close()
            self.assertRaisesRegex(farside.StateError, "is closed", self.job.team.barrier)
            task.cancel()

        with self.stopped(self.worker.pid):
            asyncio.run(close_at_once())
        self.eventually(lambda: self.job not in farside._job._open_jobs)

    def test_closing_a_region_waits_for_no_stalled_connection(self):
        connection = self.job.connect(self.worker.descriptor, 30)
        with self.stopped(self.worker.pid):
            operation, _ = self.stall(connection)
            self.job.team.expose(bytearray(1)).close()
            self.assertFalse(operation.done())

    def test_a_death_fails_what_is_under_way_and_the_flush(self):
        worker, connection = self.connect_to_new_worker()
        with self.stopped(worker.pid):
            operations = [self.stall(connection)[0] for _ in range(200)]
            worker.kill()
        for operation in operations:
            self.assertRaisesRegex(farside.PeerError, r"\w+ \w+", operation.wait)
        self.assertRaises(farside.PeerError, connection.flush)

    def test_a_connection_is_closed_when_it_is_collected(self):
        self.job.connect(self.worker.descriptor, 30).get(0, bytearray(1)).wait()
        self.assertEqual(self.job._connections, set())

    def test_exit_with_operations_to_a_stalled_peer(self):
        self.expect(python(f"""if True:
            import farside
            connection = farside.join().connect({self.worker.descriptor}, 30)
            for _ in range(200):  # the worker has room for one
                connection.put(0, b"", notify=1)
            """))


main()
