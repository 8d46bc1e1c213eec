"""`check_op`: a custom op against its own fake kernel, schema and backward."""
