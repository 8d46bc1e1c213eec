"""One module for each path: its variants, and what each promises. Reproducers copy the variant functions."""
