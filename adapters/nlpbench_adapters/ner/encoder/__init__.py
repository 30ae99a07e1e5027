"""Taggers on a transformer encoder: `transformers` (one tag per word) and `nested` (an LSTM decoder)."""
