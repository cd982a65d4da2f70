"""Searches for better options, on KerasTuner."""
