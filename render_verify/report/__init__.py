"""Formatters that turn a `RunResult` into text."""
