"""Encoder-decoder summarizers trained from scratch: `seq2seq` and `transformer`."""
