"""Ways to guess at a whole formula from the data. Their results seed the queue."""
