# oracle=guards paths=compile
"""Dynamo no longer guards that two arguments which were one object still are."""

from torch._dynamo.variables import builder

builder.make_dupe_guard = lambda obj_source, dupe_source: None
