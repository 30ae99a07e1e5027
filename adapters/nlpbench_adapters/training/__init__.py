"""The training loop that the neural adapters share."""
