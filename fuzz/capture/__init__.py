"""Starting from a script of the user's: what it compiles, as cases, and the neighbours of those."""
