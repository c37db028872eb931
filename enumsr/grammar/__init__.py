"""From a Lark file to the formulas that it derives."""
