"""Running a `Launch`, mapping its files to shots, and the `Bundle` that records the result."""
