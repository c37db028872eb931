"""What tables and densities share: evidence, tidying, ranking and uncertainty."""
