"""Running jobs in worker processes: forks where that is safe, otherwise new interpreters.

The caller starts no thread, so it can always fork again. `pickle` is slow to import, and so is
imported only when a pool is used.
"""

from __future__ import annotations

import marshal
import os
import signal
import sys
from collections import deque
from functools import partial
from itertools import islice

from render_verify.system.host import lower_priority, tune_memory
from render_verify.system.pipes import MAX_PIPE_BYTES, create_pipe, wait_for_readable
from render_verify.system.signals import DeferredSignals, raise_on_stop_signals
from render_verify.system.watchdog import get_watchdog

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Collection, Generator, Hashable, Iterator, Sequence
    from typing import Any, BinaryIO

    Job = Callable[[], Any]
    ChildMain = Callable[[BinaryIO, BinaryIO], object]

CAN_FORK = sys.platform == "linux" and os.path.isdir("/proc/self/fd")

_MIN_MS_FOR_FORK = 15
_MIN_MS_FOR_SPAWN = 250  # a new interpreter repeats the imports
_MIN_BATCH_MS = 5  # a round trip to a worker takes about 0.1 ms
_WAIT_SECONDS = 1.0
_HEADER_BYTES = 8
_F_SETPIPE_SZ = 1031  # `fcntl` has the name only from Python 3.10
_MARSHAL_VERSION = 2  # later versions spend time on finding shared objects
_REPEAT_ITEM, _END_OF_ITEMS = True, False
_SPAWN_SOURCE = f"import sys; sys.path[:] = sys.argv[1:]; import {__name__} as w; w.serve_stdio()"


def _write_message(pipe: BinaryIO, message: bytes) -> None:
    pipe.write(len(message).to_bytes(_HEADER_BYTES, "little") + message)
    pipe.flush()


def _read_message(pipe: BinaryIO) -> bytes:
    """Return the next message, or b"" if the writer has exited."""
    length = int.from_bytes(pipe.read(_HEADER_BYTES), "little")
    return message if len(message := pipe.read(length)) == length else b""


class _Worker:
    """A child process with a pipe in each direction.

    A fork runs `fork_main(input, output)`. Without `fork_main`, a new interpreter serves jobs.
    """

    def __init__(self, fork_main: ChildMain | None, idle_priority: bool = False) -> None:
        fds: list[int] = []
        self.process = None
        try:
            fds += create_pipe()
            fds += create_pipe()
            child_read_fd, write_fd, read_fd, child_write_fd = fds
            if fork_main:
                self.pid = os.fork()
                if self.pid == 0:
                    if idle_priority:
                        os.setsid()
                        lower_priority(os.getpid())
                    _run_child(fork_main, child_read_fd, child_write_fd, is_fork=True)
            else:
                import subprocess

                self.process = subprocess.Popen(
                    [sys.executable, "-c", _SPAWN_SOURCE, *sys.path],
                    stdin=child_read_fd,
                    stdout=child_write_fd,
                    stderr=subprocess.DEVNULL,
                    start_new_session=idle_priority,
                )
                self.pid = self.process.pid
                if idle_priority:
                    lower_priority(self.pid)
            fds = [child_read_fd, child_write_fd]
        finally:
            for fd in fds:
                os.close(fd)
        self.input, self.output = open(write_fd, "wb"), open(read_fd, "rb")  # noqa: SIM115
        self.received = bytearray()


def _stop_workers(workers: Collection[_Worker], force: bool) -> None:
    """Send SIGTERM, on which a job cleans up, or with `force` SIGKILL, and reap the `workers`."""
    number = getattr(signal, "SIGKILL" if force else "SIGTERM", signal.SIGTERM)
    with DeferredSignals():
        for worker in workers:
            kill = worker.process.send_signal if worker.process else partial(os.kill, worker.pid)
            for step in (partial(kill, number), worker.output.close, worker.input.close):
                _call_suppressing(OSError, step)  # the worker may have exited
        for worker in workers:
            wait = worker.process.wait if worker.process else partial(os.waitpid, worker.pid, 0)
            _call_suppressing(ChildProcessError, wait)  # a host program may ignore SIGCHLD


def _call_suppressing(error_type: type[Exception], function: Callable[[], object]) -> None:
    try:  # `contextlib.suppress` is slow to import
        function()
    except error_type:
        pass


def _run_child(main: ChildMain, read_fd: int, write_fd: int, is_fork: bool) -> None:
    """Run `main` in a worker, and exit without unwinding into the caller's code.

    Every other inherited descriptor is pointed at the null device, so the worker holds none of the
    caller's pipes or locks, and cannot flush the caller's buffers.
    """
    try:
        try:
            raise_on_stop_signals(always=[signal.SIGTERM])
            null_fd = os.open(os.devnull, os.O_RDWR)
            inherited_fds = map(int, os.listdir("/proc/self/fd")) if is_fork else (0, 1)
            for fd in set(inherited_fds) - {read_fd, write_fd, null_fd}:
                os.dup2(null_fd, fd, inheritable=fd <= 2)
            main(open(read_fd, "rb"), open(write_fd, "wb"))  # noqa: SIM115
        finally:
            get_watchdog().stop_shell()
    finally:
        os._exit(0)


def serve_stdio() -> None:
    """Serve jobs as the main function of a new interpreter."""
    tune_memory()
    _run_child(partial(_serve_jobs, ()), os.dup(0), os.dup(1), is_fork=False)


def _serve_jobs(inherited_jobs: Sequence[Job], requests: BinaryIO, responses: BinaryIO) -> None:
    """Answer each request with the job's pickled result, or with b"" if the job raised.

    A thread reads the requests, so that the caller's exit also interrupts a running job.
    """
    import _thread
    import pickle
    from _queue import SimpleQueue  # `queue` and `threading` would double a fork's start-up time

    messages: SimpleQueue[bytes] = SimpleQueue()

    def read_requests() -> None:
        while message := _read_message(requests):
            messages.put(message)
        os.kill(os.getpid(), signal.SIGTERM)
        messages.put(b"")

    _thread.start_new_thread(read_requests, ())
    while request := messages.get():
        try:
            job = pickle.loads(request)
            response = pickle.dumps((inherited_jobs[job] if isinstance(job, int) else job)())
        except Exception:  # the caller runs the job again, and gets the exception there
            response = b""
        _write_message(responses, response)


class WorkerPool:
    """Up to `worker_count` workers, started on demand, that take the submitted jobs in order.

    Jobs and results must pickle. A job that raises, or whose worker dies, has no result.
    With `idle_priority`, workers run only on cores that are otherwise idle.
    """

    def __init__(self, worker_count: int, idle_priority: bool = False) -> None:
        self._worker_count, self._idle_priority = worker_count, idle_priority
        self._inherited_jobs: Sequence[Job] = ()  # forks have these, so an index identifies one
        self._pending: deque[tuple[Hashable, Job | int]] = deque()
        self._idle_workers: list[_Worker] = []
        self._running: dict[int, tuple[_Worker, Hashable]] = {}  # by output descriptor

    def __enter__(self) -> WorkerPool:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def submit(self, key: Hashable, job: Job) -> None:
        self._pending.append((key, job))
        self._dispatch_jobs()

    def collect_results(self, timeout_seconds: float = 0) -> dict[Any, Any]:
        """Return the results that arrived since the last call, by key, and start pending jobs."""
        import pickle

        results = {}
        for fd in wait_for_readable(self._running, timeout_seconds) if self._running else ():
            worker, key = self._running[fd]
            worker.received += (data := os.read(fd, MAX_PIPE_BYTES))
            length = int.from_bytes(worker.received[:_HEADER_BYTES], "little")
            if not data:
                _stop_workers([self._running.pop(fd)[0]], force=True)
            elif len(worker.received) == _HEADER_BYTES + length:
                if length:
                    results[key] = pickle.loads(worker.received[_HEADER_BYTES:])
                worker.received.clear()
                self._idle_workers.append(worker)
                del self._running[fd]
        self._dispatch_jobs()
        return results

    def _dispatch_jobs(self) -> None:
        while self._pending and len(self._running) < self._worker_count:
            import pickle

            if not self._idle_workers:
                self._start_worker()
                continue
            key, job = self._pending.popleft()
            request, worker = pickle.dumps(job), self._idle_workers[-1]
            self._running[worker.output.fileno()] = worker, key
            self._idle_workers.pop()
            # If the worker has died, `collect_results` sees the end of its output.
            _call_suppressing(OSError, partial(_write_message, worker.input, request))

    def _start_worker(self) -> None:
        try:
            with DeferredSignals():
                fork_main = partial(_serve_jobs, self._inherited_jobs) if CAN_FORK else None
                worker = _Worker(fork_main, self._idle_priority)
                self._idle_workers.append(worker)
        except OSError:  # a limit on processes, memory or descriptors
            self._worker_count = len(self._running)

    def close(self, force: bool = True) -> None:
        """Discard pending jobs and end every worker. Without `force`, running jobs clean up."""
        with DeferredSignals():
            workers = {*self._idle_workers, *(worker for worker, _ in self._running.values())}
            self._worker_count, self._idle_workers, self._running = 0, [], {}
            _stop_workers(workers, force)


def iter_job_results(
    jobs: Sequence[Job], worker_count: int
) -> Generator[tuple[int, Any], None, None]:
    """Yield `(index, result)` for each of `jobs` as it ends. Workers take the jobs in order.

    Jobs that no worker delivered run last, in this process, and raise here. Closing the generator
    ends the workers and the processes that they started.
    """
    undelivered = dict(enumerate(jobs))
    pool = WorkerPool(worker_count)
    pool._inherited_jobs = jobs = list(undelivered.values())
    pool._pending.extend((index, index if CAN_FORK else job) for index, job in enumerate(jobs))
    try:
        pool._dispatch_jobs()
        while pool._running:
            for index, result in pool.collect_results(_WAIT_SECONDS).items():
                del undelivered[index]
                yield index, result
    finally:
        pool.close(force=False)
    for index, job in undelivered.items():
        yield index, job()


def run_jobs(
    jobs: Sequence[Job],
    costs: Sequence[float],
    cores: int,
    on_progress: Callable[[int, int], object] = lambda *_: None,
) -> list[Any]:
    """Return the results of `jobs` in order, using as many of `cores` as their `costs` justify.

    `costs` are estimates in milliseconds. The longest jobs start first, so that the workers finish
    together. `on_progress` receives the finished and total job counts.
    """
    min_ms = _MIN_MS_FOR_FORK if CAN_FORK else _MIN_MS_FOR_SPAWN
    worker_count = min(cores, len(jobs), 1 + int(sum(costs) // min_ms))
    if worker_count > 1:
        batches = _group_into_batches(costs)
    else:
        batches, worker_count = [[index] for index in range(len(jobs))], 0
    batch_jobs = [partial(_run_batch, {index: jobs[index] for index in batch}) for batch in batches]
    results: dict[int, Any] = {}
    batch_results = iter_job_results(batch_jobs, worker_count)
    try:
        while len(results) < len(jobs):
            on_progress(len(results), len(jobs))
            results.update(next(batch_results)[1])
    finally:
        batch_results.close()
    return [results[index] for index in range(len(jobs))]


def _group_into_batches(costs: Sequence[float]) -> list[list[int]]:
    """Return the indices of `costs`, highest cost first, in batches of at least `_MIN_BATCH_MS`."""
    batches: list[list[int]] = []
    batch_ms: float = _MIN_BATCH_MS
    for index in sorted(range(len(costs)), key=lambda index: -costs[index]):
        if batch_ms >= _MIN_BATCH_MS:
            batches.append([])
            batch_ms = 0
        batches[-1].append(index)
        batch_ms += costs[index]
    return batches


def _run_batch(jobs_by_index: dict[int, Job]) -> dict[int, Any]:
    return {index: job() for index, job in jobs_by_index.items()}


def may_fork() -> bool:
    """Return whether this process has one thread. A fork inherits other threads' held locks."""
    return CAN_FORK and len(os.listdir("/proc/self/task")) == 1


def prefetch_in_child(items: Iterator[Any]) -> Iterator[Any]:
    """Return the same `items`, computed by a fork while the caller works. Requires `may_fork`.

    Items are built-in containers that `marshal` accepts. A repeated item stays the same object.
    """
    received_items = _receive_items(items)
    next(received_items)  # starts the fork now, not when its first item is requested
    return received_items


def _send_items(items: Iterator[Any], _: BinaryIO, pipe: BinaryIO) -> None:
    import fcntl

    fcntl.fcntl(pipe, _F_SETPIPE_SZ, MAX_PIPE_BYTES)
    previous = None
    for item in items:
        value = _REPEAT_ITEM if item is previous else item
        _write_message(pipe, marshal.dumps(value, _MARSHAL_VERSION))
        previous = item
    _write_message(pipe, marshal.dumps(_END_OF_ITEMS))


def _receive_items(items: Iterator[Any]) -> Iterator[Any]:
    """Yield None once the fork has started, then `items`. What it does not send is made here."""
    workers: list[_Worker] = []
    item, item_count = None, 0
    try:
        with DeferredSignals():  # a fork fails at a limit on processes, memory or descriptors
            _call_suppressing(OSError, lambda: workers.append(_Worker(partial(_send_items, items))))
        yield None
        while workers and (message := _read_message(workers[0].output)):
            if (value := marshal.loads(message)) is _END_OF_ITEMS:
                return
            item = item if value is _REPEAT_ITEM else value
            item_count += 1
            yield item
        yield from islice(items, item_count, None)
    finally:
        _stop_workers(workers, force=True)


def run_in_two_threads(first: Callable[[], object], second: Callable[[], object]) -> None:
    """Run two calls that are mostly zlib, which releases the GIL. `second` must be repeatable."""
    import threading

    results: list[object] = []  # stays empty if `second` raises, which it then does again here
    thread = threading.Thread(
        target=_call_suppressing, args=(Exception, lambda: results.append(second())), daemon=True
    )
    _call_suppressing(RuntimeError, thread.start)  # no memory for its stack, or a process limit
    first()
    if thread.ident:
        thread.join()
    if not results:
        second()
