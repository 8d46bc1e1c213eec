"""Which elements of a result may differ from eager's, and by how much. It is learnt by running eager again."""
