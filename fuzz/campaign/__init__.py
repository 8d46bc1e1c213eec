"""A campaign: the main loop, its workers, and the choice of what they do next."""
