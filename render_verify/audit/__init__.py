"""Audits that find blank captures, and the code that can save one."""
