"""The `dela` command: argument parsing and printing only.

Each command imports its heavy modules when it runs, and after it has read its input, so that help
and errors come at once.
"""
