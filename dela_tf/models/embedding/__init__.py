"""Methods that embed features and labels in one space."""
