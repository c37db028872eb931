"""The numba code. Python calls it through `fitting/fits.py` and `fitting/screening.py`."""
