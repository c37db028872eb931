"""Integrating over a support, and drawing from a density on it."""
