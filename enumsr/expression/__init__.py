"""Formulas as trees: operators, canonical form, hashing, printing."""
