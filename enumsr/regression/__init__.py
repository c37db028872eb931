"""Fitting a table: running the search, choosing among its formulas, and describing them."""
