"""Ways to guess at a whole formula from the data. Their guesses seed the queue."""
