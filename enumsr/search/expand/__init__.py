"""The children of a fitted sentence."""
