"""Files, processes, locks, signals and workers: the only code that asks which OS this is."""
