"""The difference of two images of one size: its rows, its metrics and its image."""
