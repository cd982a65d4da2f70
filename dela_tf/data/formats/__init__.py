"""One module for each file format: from its bytes to a raw table, or to a matrix."""
