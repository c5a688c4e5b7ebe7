"""A `Bundle` and references in, `CheckResult`s out. Nothing here changes a reference."""
