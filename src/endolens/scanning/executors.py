"""Running independent jobs in this process, in local processes or on a Dask cluster."""

import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Executor, Future, wait
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import TYPE_CHECKING, Any, TypeVar

from endolens.core.errors import EndolensError, InputError, require_extra

if TYPE_CHECKING:
    from multiprocessing.connection import Connection

Item = TypeVar("Item")
Result = TypeVar("Result")


def run_jobs(
    function: Callable[[Item], Result],
    items: Sequence[Item],
    *,
    jobs: int = 1,
    scheduler: str | None = None,
) -> Generator[tuple[Item, Result | Exception]]:
    """Yield each item with its result, or with the error that it raised, as it finishes.

    An item whose worker died is run again, so `function` must be safe to repeat. Closing the
    iterator stops the local workers.
    """
    if jobs < 1:
        raise InputError(f"The number of jobs must be at least 1, not {jobs}.")
    waiting = deque(items)
    while waiting:
        lost: list[Item] = []
        with _open_executor(jobs, scheduler) as executor:
            yield from _drain(executor, function, waiting, len(items) if scheduler else jobs, lost)
        # One death breaks a whole pool, so only the deaths of an item on its own count against it.
        for item in lost:
            for _ in range(2):
                again: list[Item] = []
                with _processes(1) as executor:
                    yield from _drain(executor, function, deque([item]), 1, again)
                if not again:
                    break
            else:
                yield item, EndolensError("Its process died twice, perhaps for lack of memory.")


def threads_per_job(jobs: int) -> int:
    """An equal share of the cores that this process may use."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return max(1, (cores or 1) // jobs)


def _drain(
    executor: Executor,
    function: Callable[[Item], Result],
    waiting: deque[Item],
    at_once: int,
    lost: list[Item],
) -> Iterator[tuple[Item, Result | Exception]]:
    """Run items until none waits or the executor breaks. Those that it dropped go to `lost`."""
    running: dict[Future[Result], Item] = {}
    while True:
        with suppress(BrokenExecutor):
            while waiting and len(running) < at_once:
                future = executor.submit(function, waiting[0])
                running[future] = waiting.popleft()
        if not running:
            return
        for future in wait(running, return_when=FIRST_COMPLETED).done:
            item = running.pop(future)
            try:
                yield item, future.result()
            except BrokenExecutor:
                lost.append(item)
            except Exception as error:
                yield item, error


def _open_executor(jobs: int, scheduler: str | None) -> AbstractContextManager[Executor]:
    if scheduler:
        return _cluster(scheduler)
    return _processes(jobs) if jobs > 1 else _Inline()


class _Inline(Executor):
    """Runs each job in the calling thread, where Ctrl-C reaches it."""

    def submit(self, fn: Callable[..., Result], /, *args: Any, **kwargs: Any) -> Future[Result]:
        future: Future[Result] = Future()
        try:
            future.set_result(fn(*args, **kwargs))
        except Exception as error:
            future.set_exception(error)
        return future


@contextmanager
def _processes(jobs: int) -> Iterator[Executor]:
    from concurrent.futures import ProcessPoolExecutor

    class Pool(ProcessPoolExecutor):
        def submit(self, fn: Callable[..., Result], /, *args: Any, **kwargs: Any) -> Future[Result]:
            with _ctrl_c_held():  # this may start a worker
                return super().submit(fn, *args, **kwargs)

    # A fork would copy the inference runtime's threads in an unknown state.
    context = multiprocessing.get_context("spawn")
    lifeline, held = context.Pipe(duplex=False)
    pool = Pool(jobs, context, _start_worker, (lifeline,))
    with lifeline, held, pool:
        try:
            yield pool
        except BaseException:
            held.close()
            raise


@contextmanager
def _ctrl_c_held() -> Iterator[None]:
    """A new process inherits this, so Ctrl-C cannot break into its imports. Windows has no such."""
    if not hasattr(signal, "pthread_sigmask"):
        yield
        return
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _start_worker(lifeline: "Connection") -> None:
    """Leave Ctrl-C to the parent, and stop as soon as it lets go of the pipe or is killed."""

    def follow_parent() -> None:
        with suppress(EOFError, OSError):
            lifeline.recv_bytes()
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=follow_parent, daemon=True).start()


@contextmanager
def _cluster(address: str) -> Iterator[Executor]:
    require_extra("cluster")
    from distributed import Client

    try:
        client = Client(address, timeout="10s", set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler answers at {address}. Give the address that it printed."
        ) from error
    with client:
        yield client.get_executor(pure=False)
