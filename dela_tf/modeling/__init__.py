"""What all models share: the base classes, the registry, and batches of their input."""
