"""The audit for source code that writes an image and bypasses the guarded save."""
