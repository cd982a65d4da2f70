"""The ensemble that chooses its own members."""
