"""A thread that always works on the newest item."""

from collections.abc import Callable
from threading import Condition, Thread
from typing import Generic, TypeVar

T = TypeVar("T")


class NewestWorker(Generic[T]):
    """Calls `work(item)`, which must not raise, one item at a time. At most one more waits."""

    def __init__(self, work: Callable[[T], None]) -> None:
        self._work = work
        self._changed = Condition()
        self._waiting: T | None = None
        self._stopped = False
        self._thread = Thread(target=self._run, name="point_perception_worker", daemon=True)
        self._thread.start()

    def offer(self, item: T) -> bool:
        """Make `item` the next. True if that drops one that was waiting."""
        with self._changed:
            dropped, self._waiting = self._waiting, item
            self._changed.notify()
        return dropped is not None

    def stop(self) -> None:
        """Finish the item in hand, and no other."""
        with self._changed:
            self._stopped = True
            self._changed.notify()
        self._thread.join()

    def _run(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._stopped or self._waiting is not None)
                item, self._waiting = self._waiting, None
            if self._stopped or item is None:
                return
            self._work(item)
