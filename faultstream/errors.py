"""The error for bad input, as opposed to a defect in faultstream."""


class InputError(Exception):
    """A file, flag or address is at fault.

    The message is one line: the input, the place in it, the cause and, where there is one, the
    fix. The command line prints it without a traceback and exits with 2.
    """
