"""The steps of a run, and every rule that allows or refuses a write.

No step reads command-line arguments, prints or prompts. Progress goes to one `Observer`.
"""
