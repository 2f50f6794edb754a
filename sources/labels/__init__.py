"""Import of labels that were made elsewhere."""
