"""The scikit-learn estimators: thin layers over the functions that the command line calls."""
