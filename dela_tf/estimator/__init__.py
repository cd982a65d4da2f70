"""The parts of `Classifier`: its parameters, and what it does once it is fitted."""
