"""Linear models, plain networks and ranking networks."""
