"""Threads that work through tasks a stretch at a time, and can be halted between two stretches."""

import math
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait

from tdjax.engine.tasks import Task


class Workers:
    """`advance` does one stretch of a task, and returns what is left of it, or None.

    `size` gives the most runs of a task that one thread should take on at a time.
    """

    def __init__(
        self,
        tasks: list[Task],
        size: Callable[[Task], int],
        advance: Callable[[Task], Task | None],
        workers: int,
    ):
        self.tasks = deque(tasks)  # While no thread works, this is all that is left to do.
        self._size, self._advance, self._workers = size, advance, workers
        self._lock, self._halt = threading.Lock(), threading.Event()

    def work(self, seconds: float | None, save: Callable[[], None]) -> bool:
        """Whether all is done. If time is up first, or at Ctrl-C, it halts and calls `save`."""
        self._halt.clear()
        deadline = math.inf if seconds is None else time.monotonic() + seconds
        interrupt = None
        with ThreadPoolExecutor(self._workers) as pool:
            try:
                threads = [pool.submit(self._work_until, deadline) for _ in range(self._workers)]
                try:
                    wait(threads, return_when=FIRST_EXCEPTION)
                except KeyboardInterrupt as error:
                    interrupt = error
            finally:
                self._halt.set()
        for thread in threads:
            thread.result()
        if interrupt or self.tasks:
            save()
        if interrupt:
            raise interrupt
        return not self.tasks

    def _work_until(self, deadline: float) -> None:
        while self._do_stretch() and time.monotonic() < deadline and not self._halt.is_set():
            pass

    def _do_stretch(self) -> bool:
        """Advance one task; False if none is left. Begun tasks go first, the rest in turn."""
        with self._lock:
            if not self.tasks:
                return False
            task = self.tasks.popleft()
            if len(task.runs) > (size := self._size(task)):
                self.tasks.append(task.only(slice(size, None)))
                task = task.only(slice(size))
        if (left := self._advance(task)) is not None:
            self.tasks.appendleft(left)
        return True
