"""Turn the user's files into image tensors: decoding, folder layouts, splits and batching."""
