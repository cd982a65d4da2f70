"""Methods for partial multi-label learning, in which some given labels are false."""
