"""Functions that read one property of a tensor or a trace. They need torch only: reproducers copy them."""
