"""Finding, reading and validating manifests."""
