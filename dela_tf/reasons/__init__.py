"""Why a row got a tag. `--why` and all three pages take their reasons from here."""
