"""An event loop that never waits, and that knows which worker each task belongs to."""

import asyncio
import selectors
from weakref import WeakKeyDictionary

_SECONDS_PER_ROUND = 1e-5


class Process:
    """While it is frozen, none of its tasks takes a step. To kill it is to freeze it for good."""

    def __init__(self):
        self.parked = None

    def freeze(self):
        self.parked = self.parked or []

    def thaw(self):
        parked, self.parked = self.parked or [], None
        for callback, arguments, context in parked:
            asyncio.get_running_loop().call_soon(callback, *arguments, context=context)


class _Jumping(selectors.SelectSelector):
    now = 0.0

    def select(self, timeout=None):
        assert timeout is not None, "Every task waits, and none for a time."
        self.now += timeout + _SECONDS_PER_ROUND
        return []


class VirtualLoop(asyncio.SelectorEventLoop):
    def __init__(self):
        self._clock = _Jumping()
        super().__init__(self._clock)
        self.owners = WeakKeyDictionary()
        self.set_task_factory(self._new_task)

    def time(self):
        return self._clock.now

    def call_soon(self, callback, *arguments, context=None):
        actor = getattr(callback, "__self__", None)
        # anyio tries again and again to cancel a task, which would keep the time from passing.
        task = getattr(actor, "_host_task", actor)
        owner = self.owners.get(task) if isinstance(task, asyncio.Task) else None
        if owner is not None and owner.parked is not None:
            owner.parked.append((callback, arguments, context))
            callback, arguments = int, ()
        return super().call_soon(callback, *arguments, context=context)

    def _new_task(self, loop, coroutine, **options):
        task, parent = asyncio.Task(coroutine, loop=loop, **options), asyncio.current_task(loop)
        if parent is not None and parent in self.owners:
            self.owners[task] = self.owners[parent]
        return task
