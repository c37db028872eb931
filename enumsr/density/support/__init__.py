"""Where a density is positive, and how that is told from the samples."""
