"""Users' own formulas: parsed, fitted without starting values, and with their holes filled."""
