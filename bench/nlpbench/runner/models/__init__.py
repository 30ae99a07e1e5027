"""Training, the model cache and model archives."""
