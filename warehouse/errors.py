"""Errors that the user can mend. The command line prints them without a traceback."""


class ReplayError(Exception):
    """A mistake in input or set-up. The message gives the cause and the remedy."""


class WarehouseLocked(ReplayError):
    """Another process holds the database."""


class Immovable(ReplayError):
    """A change would have to rename files where it cannot."""


class RunBusy(ReplayError):
    """Another process is recording this run."""


class NoWeights(ReplayError):
    """A checkpoint's weights cannot be had. The message says why and what to do, as a pick's reason."""


class DamagedFile(ReplayError):
    """A stored file is missing or does not match its checksum."""
