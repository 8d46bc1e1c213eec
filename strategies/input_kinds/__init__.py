"""The kinds of argument that a program takes: tensors and their subclasses, numbers, modules, state and settings."""
