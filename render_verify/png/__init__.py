"""The PNG codec: bytes in, rows out, no I/O."""
