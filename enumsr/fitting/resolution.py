"""How finely a column was recorded."""

import numpy as np

_SAMPLE = 500
_MOST_DIGITS = 11  # more than these are not told from a computed value's


def recorded_steps(values: np.ndarray) -> np.ndarray | None:
    """Return the worth of each value's last digit, from the most decimals and digits of any."""
    sample = values[values != 0]
    sample = np.abs(sample[:: 1 + len(sample) // _SAMPLE]).tolist()
    texts = [f"{value:.14e}".split("e") for value in sample]
    digits = [len(mantissa.rstrip("0")) - 1 for mantissa, _ in texts]
    if not digits or max(digits) > _MOST_DIGITS:
        return None
    finest = min(int(power) + 1 - count for (_, power), count in zip(texts, digits, strict=True))
    powers = np.floor(np.log10(np.abs(values).clip(1e-300))) + 1 - max(digits)
    return np.asarray(10.0 ** np.maximum(powers, finest))
