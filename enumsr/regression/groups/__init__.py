"""One law for several groups of rows, with some coefficients for each group."""
