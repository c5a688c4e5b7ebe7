"""Two images, or two folders of them, held to a `Policy`."""
