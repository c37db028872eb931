"""Closed-form, normalised densities from samples."""
