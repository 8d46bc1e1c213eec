"""The check of a training or decoding loop."""
