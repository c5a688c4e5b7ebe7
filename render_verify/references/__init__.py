"""The reference sets on disk and in git, and the guarded, transactional save."""
