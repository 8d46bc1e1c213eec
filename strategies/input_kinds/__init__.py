"""The kinds of argument that a program takes: tensors, with their layouts and subclasses, and ints."""
