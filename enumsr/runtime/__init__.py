"""Where and for how long a search runs: workers, checkpoints, counted work and memory."""
