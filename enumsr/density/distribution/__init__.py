"""A density as a distribution: probabilities, quantiles, moments and a test of fit."""
