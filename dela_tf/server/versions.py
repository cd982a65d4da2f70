"""Watches a model's place, and loads each new version beside the one in use."""

import logging
import re
import threading
from typing import NamedTuple

from dela_tf.run.folder import MANIFEST
from dela_tf.server.models import Model, open_model
from dela_tf.support import remote
from dela_tf.support.errors import InputError, without_secrets
from dela_tf.support.files import url_of, with_origins
from dela_tf.support.memory import release_memory

_VERSION_FILE = re.compile(r"([0-9]+)/(saved_model\.pb|model\.tflite)")
_SECONDS, _SECONDS_FOR_A_URL, _POLLS_BEFORE_A_RETRY = 1, 10, 60
log = logging.getLogger("dela_tf.server")


class Candidate(NamedTuple):
    """What could be served. A RUN or a lone file has no `number` of its own."""

    place: str
    number: int | None
    stamp: str


def candidates(place: str) -> list[Candidate]:
    """Return what lies at a place, with the highest version first."""
    files = remote.listing(place)
    if without_secrets(place).endswith(".tflite"):
        return [Candidate(place, None, f"{files} {remote.listing(remote.beside(place, '.json'))}")]
    if marker := files.get(MANIFEST) or files.get("saved_model.pb"):
        return [Candidate(place, None, marker)]
    found = []
    for match in filter(None, map(_VERSION_FILE.fullmatch, files)):
        stamp = str(sorted(item for item in files.items() if item[0].startswith(f"{match[1]}/")))
        name = match[0] if match[2].endswith(".tflite") else match[1]
        found.append(Candidate(remote.joined(place, name), int(match[1]), stamp))
    return sorted(found, key=lambda each: (each.number, each.place), reverse=True)


class Versions:
    """Holds the `current` model. A request keeps the one that it began with."""

    current: Model

    def __init__(self, place: str) -> None:
        self._place, self._polls = place, 0
        self._failed: dict[Candidate, int] = {}
        if not (found := candidates(place)):
            raise InputError(
                f"{place} holds no model; name a RUN, a base of exported versions or a .tflite "
                "file."
            )
        self._newest = found[0]
        for candidate in found[:-1]:
            if self._tried(candidate):
                return
        self._load(found[-1])

    @property
    def is_stale(self) -> bool:
        """Whether a newer model is there, which could not be loaded."""
        return self._newest != self._loaded and self._newest in self._failed

    def _load(self, candidate: Candidate) -> None:
        following = self.current.version + 1 if hasattr(self, "current") else 1
        with remote.borrowed(candidate.place, is_model=True) as path:
            number = following if candidate.number is None else candidate.number
            self.current, self._loaded = open_model(path, number), candidate
        log.info("Loaded version %d.", number)

    def _tried(self, candidate: Candidate) -> bool:
        try:
            self._load(candidate)
        except Exception as error:  # It may be half copied, which can fail in any way.
            self._failed[candidate] = self._polls
            message = f"Cannot load {candidate.place}, so it is not served: {error}"
            log.warning("%s", without_secrets(with_origins(message)))
        return candidate not in self._failed

    def refresh(self) -> None:
        """Change to the highest version that loads."""
        self._polls += 1
        recent = self._polls - _POLLS_BEFORE_A_RETRY
        self._failed = {each: poll for each, poll in self._failed.items() if poll > recent}
        self._newest = (found := candidates(self._place) or [self._loaded])[0]
        for candidate in found:
            if candidate == self._loaded:
                return
            if candidate not in self._failed and self._tried(candidate):
                return

    def watch(self, stopped: threading.Event) -> None:
        """Refresh until `stopped` is set."""
        seen = self._loaded
        while not stopped.wait(_SECONDS_FOR_A_URL if url_of(self._place) else _SECONDS):
            if seen != (seen := self._loaded):  # By now the old model's requests are over.
                release_memory()
            try:
                self.refresh()
            except (InputError, OSError) as error:
                log.warning("Cannot look for a new version: %s", error)
