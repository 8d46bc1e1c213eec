"""`check` and `check_export`: a user's model is called as it is, with no Case in between."""
