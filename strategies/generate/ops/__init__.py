"""The ops that programs are made of: a table of templates, and torch's own OpInfo samples."""
