"""The exception that the simulator raises on purpose."""


class InputError(ValueError):
    """Bad input. The message gives the place, the value found and a remedy."""
