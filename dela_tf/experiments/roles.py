"""The role of this process in a search that several share."""

import os


def is_worker() -> bool:
    """Whether KerasTuner's environment variables make this process a chief's worker."""
    distributed = "KERASTUNER_ORACLE_IP" in os.environ
    return distributed and "chief" not in os.environ.get("KERASTUNER_TUNER_ID", "")
