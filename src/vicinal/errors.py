"""What Vicinal raises and warns of."""


class InputError(ValueError):
    """The input is at fault. The message is one line that names the cause and, where there is one, the way out."""


class VicinalWarning(UserWarning):
    """An estimator repaired or assumed something."""
