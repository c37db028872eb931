"""Which formula to fit next, and when to stop."""
