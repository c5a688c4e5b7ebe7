"""A test suite that runs its classes in worker processes, and reports as unittest does."""

import multiprocessing
import os
import unittest
from concurrent.futures import ProcessPoolExecutor, as_completed

from tests.commands import BYTECODE


def iter_tests(suite):
    for test in suite:
        yield from iter_tests(test) if isinstance(test, unittest.TestSuite) else [test]


def run_tests(test_ids):
    """Run the tests of one class. Return each outcome but a pass, as (test id, method, text)."""
    result = unittest.TestResult()
    unittest.defaultTestLoader.loadTestsFromNames(test_ids).run(result)
    outcomes = {
        "addFailure": [*result.failures, *((test, "") for test in result.unexpectedSuccesses)],
        "addError": result.errors,
        "addSkip": result.skipped,
    }
    return [
        (test.id(), method, text if method == "addSkip" else f"{test}\n{text}")
        for method, entries in outcomes.items()
        for test, text in entries
    ]


class ParallelSuite(unittest.TestSuite):
    def run(self, result):
        classes = {}
        for test in iter_tests(self):
            if type(test).__module__.startswith("unittest."):
                test.run(result)  # stands for a module that failed to import
            else:
                classes.setdefault(type(test), []).append(test)
        os.environ.update(BYTECODE)
        worker_count = os.cpu_count() + 1  # some tests wait for a timeout
        pool = ProcessPoolExecutor(worker_count, multiprocessing.get_context("spawn"))
        try:
            futures = {
                pool.submit(run_tests, [test.id() for test in tests]): tests
                for tests in classes.values()
            }
            for future in as_completed(futures):
                report_outcomes(futures[future], future.result(), result)
                if result.shouldStop:
                    break
        finally:
            pool.shutdown(cancel_futures=True)
        return result


def report_outcomes(tests, outcomes, result):
    """Add `outcomes` to `result`. That of a class or module fixture counts for each of `tests`."""
    test_ids = {test.id() for test in tests}
    for test in tests:
        result.startTest(test)
        test_outcomes = [
            (method, text)
            for outcome_id, method, text in outcomes
            if outcome_id.partition(" ")[0] not in test_ids - {test.id()}
        ]
        for method, text in test_outcomes:
            error = (AssertionError, AssertionError(text), None)
            getattr(result, method)(test, text if method == "addSkip" else error)
        if not test_outcomes:
            result.addSuccess(test)
        result.stopTest(test)
