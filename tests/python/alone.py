"""A job of one: buffers, errors, and the lifetimes of objects."""
import array
import asyncio
import ctypes
import gc
import itertools
import mmap
import os
import re
import threading
import weakref

import numpy as np

import farside
from common import Case, is_held, python
from farside import _errors, _types
from harness import SOURCE, main


class Buffers(Case):
    def setUp(self):
        self.job = self.join()
        self.memory = bytearray(64)
        self.part = self.job.team.expose(self.memory)[0]

    def test_any_contiguous_buffer_serves(self):
        for make in (lambda: bytearray(16), lambda: array.array("d", [0, 0]), lambda: mmap.mmap(-1, 16),
                     ctypes.c_int * 4, lambda: np.zeros((2, 2), np.float32), lambda: farside.alloc(16),
                     lambda: np.zeros(2, [("Offset", "i4"), ("b", "f4")])):
            data, buffer = os.urandom(16), make()
            self.part.put(8, data).wait()
            self.part.get(np.int64(8), buffer).wait()
            self.part.put(32, buffer).wait()
            self.assertEqual((bytes(buffer), self.memory[32:48]), (data, data))

    def test_unfit_buffers_are_refused_by_name(self):
        for buffer, fault in ((np.zeros(8, "u1")[::2], "not contiguous"), (b"1234", "read-only"),
                              (np.zeros((2, 3), "u1").T, "not contiguous"),
                              (np.array([None]), "Python objects"), ((ctypes.py_object * 1)(), "objects"),
                              (np.zeros(1, [("a", "i4"), ("b", "O")]), "Python objects")):
            for call in (lambda: self.part.get(0, buffer), lambda: self.part.get_list([(0, buffer)]),
                         lambda: self.job.team.expose(buffer), lambda: self.job.team.gather(buffer, b"")):
                self.assertRaisesRegex(farside.ArgumentError, fault, call)
        self.assertRaises(TypeError, self.part.put, 0, "text")
        self.assertRaises(TypeError, self.part.put_list, [b"no pair"])
        self.assertRaisesRegex(farside.ArgumentError, "Python objects", farside.zeros, 1, object)

    def test_a_refused_operation_changes_and_keeps_nothing(self):
        first = bytearray(b"abc")
        for offset, message in ((62, "3 bytes at offset 62 lie outside the 64"), (-1, "not -1"),
                                (2**64, "an offset is from 0")):
            self.assertRaisesRegex(farside.ArgumentError, message, self.part.put_list,
                                   [(0, first), (offset, first)])
            self.assertFalse(is_held(first))
        self.part.flush()
        self.assertEqual(self.memory, bytes(64))

    def test_a_region_keeps_its_buffer_until_it_is_closed(self):
        buffer = bytearray(8)
        with self.job.team.expose(buffer):
            self.assertTrue(is_held(buffer))
        self.assertFalse(is_held(buffer))
        numbers = np.arange(4)
        reference, part = weakref.ref(numbers), self.job.team.expose(numbers)[0]
        del numbers
        gc.collect()
        self.assertEqual(part.atomic(24, "read").wait(), 3)
        self.job.close()
        self.assertIsNone(reference())

    def test_a_read_only_region(self):
        part = self.job.team.expose(b"constant", read_only=True)[0]
        part.get(0, into := bytearray(8)).wait()
        self.assertEqual((into, part.read_only, self.part.read_only), (b"constant", True, False))
        self.assertRaises(farside.ReadOnlyError, part.put, 0, b"x")
        self.assertRaises(farside.ReadOnlyError, part.atomic, 0, "sum", 1, dtype="int8")

    def test_a_view_outlives_its_array_its_region_and_its_job(self):
        whole = farside.zeros((512, 512), np.int32)
        self.assertEqual((whole.shape, whole.dtype, whole.any()), ((512, 512), np.int32, False))
        self.job.team.expose(whole)[0].put(4 * 512, np.full(512, 7, np.int32)).wait()
        row = whole[1]
        del whole
        self.job.close()
        gc.collect()
        farside.zeros((512, 512), np.int32).fill(1)
        self.assertEqual(set(row), {7})

    def test_sizes_at_the_limits(self):
        self.assertEqual((farside.zeros((0, 3)).shape, farside.zeros(()).shape), ((0, 3), ()))
        self.assertEqual(self.job.team.expose(farside.alloc(0))[0].size, 0)
        self.assertRaises(ValueError, farside.zeros, -1)
        self.assertRaisesRegex(farside.OutOfMemoryError, "cannot allocate", farside.alloc, 2**60)

    def test_other_bad_arguments(self):
        team, region = self.job.team, self.job.team.expose(bytearray(8), notifications=1)
        for call, message in (
                (lambda: region[1], "1"), (lambda: region.receive(-1), "time-out"),
                (lambda: region.receive(float("nan")), "time-out"),
                (lambda: region[0].put(0, b"", notify=-1), "not -1"),
                (lambda: team.expose(self.memory, notifications=-1), "-1 notifications"),
                (lambda: self.part.atomic(0, "add", 1), "one of read, replace"),
                (lambda: self.part.atomic(0, "xor", 1, dtype="float32"), '"xor" to elements of float'),
                (lambda: self.part.accumulate(0, "or", np.zeros(2)), '"or" to elements of double'),
                (lambda: team.reduce(np.zeros(1), np.zeros(1), "and"), '"and" to elements of double'),
                (lambda: self.part.atomic(0, "sum", 256, dtype="uint8"), "does not fit"),
                (lambda: self.part.atomic(0, "sum", -1e39, dtype="float32"), "does not fit"),
                (lambda: self.part.atomic(0, "sum", 1, dtype="int"), "one of the strings"),
                (lambda: self.part.accumulate(0, "sum", np.zeros(2, ">i4")), "format '>i'"),
                (lambda: self.part.accumulate(0, "sum", np.zeros(2), old=np.zeros(1)), "differ"),
                (lambda: team.reduce(np.zeros(1), np.zeros(2)), "8 bytes, and the source 16"),
                (lambda: team.reduce(np.zeros(1), np.zeros(1, int)), "differ in type"),
                (lambda: team.alltoall(bytearray(1), bytes(2)), "1 bytes"),
                (lambda: team.subteam([]), "at least one"), (team.close, "belongs to the job")):
            self.assertRaisesRegex(farside.ArgumentError, message, call)

    def test_a_method_refuses_an_object_of_another_class(self):
        for method in farside.Region.publish, farside.Region.receive:
            self.assertRaisesRegex(TypeError, "needs a region", method, self.job)
        self.assertRaises(TypeError, farside.Operation)

    def test_the_numbers_are_those_of_the_header(self):
        header = (SOURCE / "include/farside.h").read_text()
        ops = re.findall(r"^ +FAR_(\w+)", re.search(r"enum far_op \{(.*?)\}", header, re.S)[1], re.M)
        self.assertEqual([op.lower() for op in ops], list(_types._OPS))
        classes = {name: type(_errors.make_error(int(code), "")).__name__
                   for name, code in re.findall(r"FAR_ERR_(\w+) = (-\d+)", header)}
        self.assertEqual({name: kind for name, kind in classes.items() if kind != "Error"}, {
            **dict.fromkeys(("ARGUMENT", "RANK", "RANGE", "ALIGNMENT"), "ArgumentError"),
            "STATE": "StateError", "MEMORY": "OutOfMemoryError", "PEER": "PeerError",
            "TIMEOUT": "Timeout", "READ_ONLY": "ReadOnlyError", "DESCRIPTOR": "DescriptorError"})


class Lifetimes(Case):
    def test_closing_in_any_order_and_use_afterwards(self):
        for order in itertools.permutations(range(3)):
            job = farside.join()
            team = job.team.subteam([0])
            region = team.expose(buffer := bytearray(8), notifications=1)
            part = region[0]
            operation = part.put(0, b"x", notify=1)
            for closed in 2 * [(job, team, region)[index] for index in order]:
                try:
                    closed.close()
                except farside.StateError as error:
                    self.assertEqual((closed, str(error)), (team, "the team still has 1 regions"))
            self.assertEqual((operation.wait(), buffer[:1], is_held(buffer)), (None, b"x", False))
            for call in (team.barrier, region.publish, region.withdraw, region.receive, part.flush,
                         lambda: part.put(0, b"x"), lambda: team.expose(buffer), lambda: region[1],
                         lambda: job.connect(b""), lambda: asyncio.run(region.receive_async())):
                self.assertRaisesRegex(farside.StateError, "is closed", call)

    def test_closing_while_other_threads_use_it(self):
        def use(call):
            with self.assertRaisesRegex(farside.StateError, "is closed"):
                call()
                started.release()
                while True:
                    call()
            ended.append(call)

        for closes_job in False, True:
            job, started, ended = self.join(), threading.Semaphore(0), []
            region = job.team.expose(farside.alloc(1 << 18), notifications=4)
            data = bytearray(1 << 18)
            calls = (lambda: region[0].put(0, data).wait(), lambda: region[0].get(0, data),
                     lambda: (started.release(), region.receive()),
                     lambda: (started.release(), asyncio.run(region.receive_async())))
            threads = [self.start_thread(lambda call=call: use(call)) for call in calls]
            for _ in threads:
                started.acquire()
            (job if closes_job else region).close()
            for thread in threads:
                thread.join()
            self.assertEqual((len(ended), is_held(data)), (len(calls), False))

    def test_a_forked_child_is_refused_and_can_join_a_job_of_its_own(self):
        self.expect(python("""if True:
            import farside, os, sys, warnings
            warnings.simplefilter("ignore", DeprecationWarning)
            with farside.join() as job, job.team.expose(farside.alloc(8), notifications=1) as region:
                part, spare = region[0], farside.alloc(8)
                spare[0] = 5
                operation = part.put(0, b"a")
                if os.fork() == 0:
                    try:
                        part.put(0, b"b")
                    except farside.StateError as error:
                        print(error)
                    del operation, spare
                    print(farside.join().team.expose(farside.alloc(8))[0].atomic(0, "read").wait())
                    sys.exit()
                print(os.wait()[1], part.atomic(0, "read").wait(), spare[0])
            """), out=["the region belongs to the process from which this one was forked", "0", "0 97 5"])

    def test_exit_with_everything_open_and_in_use(self):
        self.expect(python("""if True:
            import farside, threading
            region = farside.join().team.expose(bytearray(1 << 16), notifications=1 << 10)
            def repeat(call):
                try:
                    while True:
                        call()
                except farside.StateError:
                    pass
            for call in region.receive, lambda: region[0].put(0, bytes(1 << 16)):
                threading.Thread(target=repeat, args=[call], daemon=True).start()
            region[0].put(0, b"x", notify=1)
            """))

    def test_a_destructor_may_block_while_the_interpreter_exits(self):
        self.expect(python("""if True:
            import farside, sys
            class Store:
                def __del__(self):
                    with farside.join() as job:
                        part = job.team.expose(memory := bytearray(200), notifications=8)[0]
                        for offset in range(200):
                            part.put(offset, b"x", notify=0)
                    print(sys.is_finalizing(), memory.count(b"x"))
            store = Store()
            """), out=["True 200"])

    def test_closing_the_job_completes_operations_behind_unread_notifications(self):
        with farside.join() as job:
            part = job.team.expose(memory := bytearray(200), notifications=8)[0]
            puts = [part.put(offset, b"x", notify=0) for offset in range(200)]
        self.assertEqual(([put.wait(0) for put in puts], memory), ([None] * 200, b"x" * 200))

    def test_operations_leak_nothing(self):
        import tracemalloc
        part, data = self.join().team.expose(bytearray(64))[0], bytearray(8)
        tracemalloc.start()
        self.addCleanup(tracemalloc.stop)
        for _ in range(500):
            part.put(0, data)
            part.get_list([(0, data), (8, data)]).wait()
            part.atomic(0, "sum", 1).wait()
            self.assertRaises(farside.ArgumentError, part.get, 64, data)
        gc.collect()
        self.assertLess(tracemalloc.get_traced_memory()[0], 8 * 500)


main()
