"""The one exception that stands for a user's mistake."""


class InputError(ValueError):
    """Bad data, grammar or options. The message names the cause and is fit to show as it is."""
