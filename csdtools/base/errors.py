"""Faults that the user can mend. Each message names the file, the place and the remedy."""


class InputError(Exception):
    """A file is bad, or the files do not fit together."""


class UsageError(Exception):
    """The options are bad, or do not fit together."""


class TooLargeError(InputError):
    """The method that was asked for cannot do an input of this size. The message says which can."""
