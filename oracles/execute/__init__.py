"""What the paths share: the eager run, probing a trace, and calling a compiled function."""
