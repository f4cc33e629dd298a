"""What the tests of the Python package share."""
import os
import signal
import sys
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import farside
import harness

IS_OVER_NETWORK = os.environ.get("FARSIDE_NODE_SIZE") == "1"


def is_held(buffer):
    """Whether a bytearray is exported, which keeps it from being resized."""
    try:
        buffer.append(0)
    except BufferError:
        return True
    buffer.pop()
    return False


def python(source, **options):
    return harness.run(sys.executable, "-c", source, **options)


def is_stopped(pid):
    return all(stat.read_text().rpartition(")")[2].split()[0] == "T"
               for stat in Path(f"/proc/{pid}/task").glob("*/stat"))


def functions_of(thread):
    """Those of the package that the thread is in."""
    frame = sys._current_frames().get(thread.ident)
    while frame:
        if frame.f_globals.get("__package__") == "farside":
            yield frame.f_code.co_name
        frame = frame.f_back


class Case(harness.Case):
    def join(self):
        job = farside.join()
        self.addCleanup(job.close)
        return job

    def start_thread(self, function):
        thread = threading.Thread(target=function)
        thread.start()
        self.addCleanup(thread.join)
        return thread

    @contextmanager
    def stopped(self, pid):
        os.kill(pid, signal.SIGSTOP)
        try:
            self.eventually(lambda: is_stopped(pid))
            yield
        finally:
            os.kill(pid, signal.SIGCONT)

    def expect_interruption(self, inside, call):
        """Sends SIGINT once the call is in the function named, which shows that the GIL is free."""
        def interrupt():
            self.eventually(lambda: inside in functions_of(threading.main_thread()))
            time.sleep(0.005)
            os.kill(os.getpid(), signal.SIGINT)

        previous = signal.signal(signal.SIGINT, signal.default_int_handler)
        thread = self.start_thread(interrupt)
        with self.assertRaises(KeyboardInterrupt):
            call()
        thread.join()
        signal.signal(signal.SIGINT, previous)
