"""Benchmarks and other scripts for maintainers. Run them as `python -m tools.NAME`."""
