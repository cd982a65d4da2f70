"""Other methods that give each label features of its own."""
