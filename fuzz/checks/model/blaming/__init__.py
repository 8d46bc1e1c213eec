"""Finding the line at which a path and eager part."""
