"""Checking a model, custom op or tensor subclass of your own."""
