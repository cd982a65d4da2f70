"""From raw cells to typed columns and labels, whichever format held them."""
