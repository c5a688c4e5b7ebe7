"""Jobs in worker processes, both forked and spawned."""

import os
import signal
import subprocess
import sys
import threading
import time
from functools import partial
from unittest import mock

from render_verify.errors import SubprocessError
from render_verify.system import workers
from render_verify.system.lock import lock_directory
from tests.commands import REPOSITORY, TIMEOUT_SECONDS, CommandTest, needs_linux, needs_posix
from tests.system.programs import (
    get_square_and_pid,
    is_child_running,
    kill_if_worker,
    run_hanging_program,
    wait_for_processes,
)

CALLER_SOURCE = """
import sys
from functools import partial
from render_verify.system import signals, workers
from tests.system.programs import run_hanging_program
workers.CAN_FORK = sys.argv[1] == "True"
signals.raise_on_stop_signals(always=signals.STOP_SIGNALS)
try:
    list(workers.iter_job_results([partial(run_hanging_program, d) for d in sys.argv[2:]], 2))
except KeyboardInterrupt:
    sys.exit(9)
"""


class ForkedWorkerTest(CommandTest):
    def run_jobs(self, jobs, cost=1000):
        return workers.run_jobs(jobs, [cost] * len(jobs), cores=2)

    def test_run_jobs_returns_results_in_order(self):
        results = self.run_jobs([partial(get_square_and_pid, n) for n in range(600)], cost=1)
        self.assertEqual([square for square, _ in results], [n * n for n in range(600)])

    def test_costly_jobs_run_concurrently(self):
        self.assertEqual(
            self.run_jobs([partial(wait_for_processes, self.directory, 2)] * 2), [2, 2]
        )

    def test_cheap_jobs_start_no_worker(self):
        results = self.run_jobs([partial(get_square_and_pid, n) for n in range(4)], cost=1)
        self.assertEqual({pid for _, pid in results}, {os.getpid()})

    def test_jobs_of_killed_workers_run_in_caller(self):
        self.assertEqual(
            self.run_jobs([partial(kill_if_worker, os.getpid())] * 3), ["survived"] * 3
        )

    def test_exception_reaches_caller(self):
        with self.assertRaises(ZeroDivisionError):
            self.run_jobs([partial(divmod, 1, n) for n in range(4)])

    def test_error_can_be_returned_as_result(self):
        ((_, error),) = workers.iter_job_results([partial(SubprocessError, "failed", "tail")], 1)
        self.assertEqual((str(error), error.log_tail), ("failed", "tail"))

    def test_jobs_run_in_caller_if_no_worker_can_start(self):
        with mock.patch.object(workers, "create_pipe", side_effect=OSError):
            self.assertEqual(self.run_jobs([os.getpid] * 3), [os.getpid()] * 3)

    def test_iter_job_results_uses_exactly_worker_count_processes(self):
        jobs = [partial(wait_for_processes, self.directory, 3)] * 3 + [os.getpid] * 500
        results = dict(workers.iter_job_results(jobs, 3))
        self.assertEqual([results.pop(index) for index in range(3)], [3, 3, 3])
        self.assertEqual(sorted(results), list(range(3, 503)))
        self.assertLessEqual(set(map(str, results.values())), set(os.listdir(self.directory)))
        self.assertNotIn(os.getpid(), results.values())

    def test_one_worker_takes_jobs_in_order_and_jobs_may_nest(self):
        jobs = [partial(workers.run_jobs, [partial(abs, -n)], [1000], 1) for n in range(20)]
        self.assertEqual(list(workers.iter_job_results(jobs, 1)), [(n, [n]) for n in range(20)])

    def test_closing_generator_ends_process_trees(self):
        directory = self.directory / "job"
        results = workers.iter_job_results([partial(run_hanging_program, directory), int], 2)
        self.assertEqual(next(results), (1, 0))
        self.wait_until((directory / "ready").exists)
        self.assertTrue(is_child_running(directory))
        results.close()
        self.wait_until(lambda: not is_child_running(directory))

    def send_signal_to_caller(self, signal_number):
        directories = [self.directory / "first", self.directory / "second"]
        argv = [sys.executable, "-c", CALLER_SOURCE, str(workers.CAN_FORK), *directories]
        with subprocess.Popen(argv, cwd=REPOSITORY) as caller:
            self.wait_until(lambda: all((path / "ready").exists() for path in directories))
            self.assertTrue(all(map(is_child_running, directories)))
            caller.send_signal(signal_number)
        return caller.returncode, lambda: not any(map(is_child_running, directories))

    def test_killing_caller_ends_process_trees(self):
        _, have_trees_ended = self.send_signal_to_caller(getattr(signal, "SIGKILL", signal.SIGTERM))
        self.wait_until(have_trees_ended)

    @needs_posix
    def test_interrupted_caller_exits_after_its_process_trees(self):
        exit_code, have_trees_ended = self.send_signal_to_caller(signal.SIGINT)
        self.assertEqual((exit_code, have_trees_ended()), (9, True))

    def test_worker_holds_no_lock_of_caller(self):
        source = "import sys, render_verify.system.lock as m; m.lock_directory(sys.argv[1]).close()"
        with lock_directory(str(self.directory)):
            results = workers.iter_job_results([int, partial(time.sleep, 120)], 2)
            self.addCleanup(results.close)
            next(results)
        subprocess.run([sys.executable, "-c", source, self.directory], cwd=REPOSITORY, check=True)

    def test_pool_delivers_successful_jobs_without_threads(self):
        results, threads = {}, threading.enumerate()
        with workers.WorkerPool(1) as pool:
            pool.submit("raises", partial(divmod, 1, 0))
            pool.submit("dies", partial(kill_if_worker, os.getpid()))
            pool.submit("large", partial(bytes, b"x" * 300_000))
            pool.submit("last", int)
            self.wait_until(lambda: results.update(pool.collect_results()) or "last" in results)
            self.assertEqual(threading.enumerate(), threads)
        self.assertEqual(results, {"large": b"x" * 300_000, "last": 0})

    def test_closing_idle_priority_pool_ends_running_job(self):
        with workers.WorkerPool(1, idle_priority=True) as pool:
            pool.submit("hangs", partial(time.sleep, 10 * TIMEOUT_SECONDS))
            self.assertEqual(pool.collect_results(), {})
        pool.submit("after close", int)
        self.assertEqual(pool.collect_results(TIMEOUT_SECONDS), {})


@needs_linux("forked workers to differ from")
class SpawnedWorkerTest(ForkedWorkerTest):
    """Run the same tests as on macOS and Windows."""

    def setUp(self):
        super().setUp()
        patch = mock.patch.object(workers, "CAN_FORK", False)
        patch.start()
        self.addCleanup(patch.stop)


class ThreadTest(CommandTest):
    def test_second_call_runs_once_in_thread_and_its_error_reaches_caller(self):
        threads = []
        workers.run_in_two_threads(int, lambda: threads.append(threading.current_thread()))
        self.assertEqual([thread is threading.current_thread() for thread in threads], [False])
        with self.assertRaises(ZeroDivisionError):
            workers.run_in_two_threads(int, partial(divmod, 1, 0))


@needs_linux("a safe fork")
class ForkTest(CommandTest):
    def test_worker_does_not_flush_buffers_of_caller(self):
        with open(self.directory / "buffered", "w") as file:
            file.write("once")
            self.assertEqual(list(workers.iter_job_results([file.flush], 1)), [(0, None)])
        self.assertEqual((self.directory / "buffered").read_text(), "once")

    def test_prefetched_rows_arrive_in_order(self):
        rows = [bytes([n]) * 9000 if n % 2 else [(5, n)] for n in range(100)]
        self.assertEqual(list(workers.prefetch_in_child(iter(rows))), rows)

    def test_caller_computes_rows_after_child_dies(self):
        caller_pid = os.getpid()

        def iter_rows():
            for number in range(200):
                if number == 150:
                    kill_if_worker(caller_pid)
                yield bytes([number]) * 9000

        rows = workers.prefetch_in_child(iter_rows())
        self.assertEqual([row[0] for row in rows], list(range(200)))
