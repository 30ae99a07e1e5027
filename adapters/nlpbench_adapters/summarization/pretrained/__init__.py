"""The `pretrained` adapter, for Hugging Face encoder-decoders and causal models."""
