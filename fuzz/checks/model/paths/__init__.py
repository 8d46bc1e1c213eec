"""What is held against eager: the compiled model, its export, or the artefact that the user ships."""
