"""Scripts that write the manual's generated parts and its example data."""
