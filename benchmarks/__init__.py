"""Benchmarks of enumsr and its peers. See docs/benchmarks.md."""
