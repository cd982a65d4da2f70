"""`dela serve`: TF Serving's REST protocol, for a RUN or either kind of export."""
