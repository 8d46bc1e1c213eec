"""Which calls to try: the dims that vary, the sizes that matter, and the tensors of each call."""
