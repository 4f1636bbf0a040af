"""Users' files in, image tensors out: decoding, layouts, splits and batching."""
