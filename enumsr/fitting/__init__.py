"""Compiled kernels that fit and screen formulas, and the likelihoods that weigh rows."""
