"""Checking a function, custom op or subclass of your own, with the engine that campaigns use."""
