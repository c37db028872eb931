"""What a user knows beside the rows: requirements, units and the errors of the inputs."""
