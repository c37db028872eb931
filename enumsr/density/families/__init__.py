"""The named families of one variable: fitting them, and writing them as densities."""
