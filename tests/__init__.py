def load_tests(loader, standard_tests, pattern):
    """Make discovery run the test classes in parallel. Named tests still run in this process."""
    from tests.parallel import ParallelSuite

    return ParallelSuite(loader.discover(__path__[0], pattern or "test*.py"))
