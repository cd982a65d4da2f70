"""Scripts to run at a release."""
