"""Finding which logs are one run."""
