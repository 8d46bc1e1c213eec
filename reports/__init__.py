"""Reports tell what was found: reproducers, the terminal, files, and the catalogue of known bugs."""
