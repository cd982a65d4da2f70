"""Public benchmark data sets by name: `load("corel5k")`."""

import http.client
import os
import urllib.request
from dataclasses import dataclass, replace
from pathlib import Path

from rich.console import Console
from rich.progress import DownloadColumn, Progress

from dela_tf import checks, files
from dela_tf.data import limits
from dela_tf.data.dataset import Dataset
from dela_tf.data.matrices import stack_rows
from dela_tf.data.reading import read
from dela_tf.errors import InputError
from dela_tf.files import atomic_file

__all__ = ["cache_folder", "load", "names"]

_HOST = "https://raw.githubusercontent.com"
_MULAN = f"{_HOST}/tsoumakas/mulan/43f6389095ad71984264db4387a8074b22bc7d4a/data/multi-label"
_TMC = (
    f"{_HOST}/ruchi-9/Handling-Tail-Labels-with-Data-Augmentation-and-Self-Training/"
    "dc04f81cbf0a2e9029144efbd33ea8952e1ac37b/Datasets"
)


@dataclass(frozen=True)
class Entry:
    """Where a data set's files lie (None if nowhere public), and their SHA-256 checksums."""

    address: str | None
    files: dict[str, str]


CATALOGUE = {
    "corel5k": Entry(
        f"{_MULAN}/corel5k",
        {
            "Corel5k-sparse.arff": (
                "12c06161d2367f919f6da912089a6c9180c115cfcefa37afacfdeb903930eb7e"
            ),
            "Corel5k.xml": "54ef6a6ccb7ca9b77524052b34b306d5d501661a5609b9d1cc7085b2b597679d",
        },
    ),
    "delicious": Entry(
        f"{_MULAN}/delicious",
        {
            "delicious.arff": "b944de0bca910050c11d97eed57d17b073110ea3646a587f3d15d127cf581aab",
            "delicious.xml": "4e0c0f93c7d86a39b9fca4aaefaa00e9428f2c80277732dfbf03ca48e2c14da2",
        },
    ),
    "emotions": Entry(
        f"{_MULAN}/emotions",
        {
            "emotions.arff": "6f2f790047073d1293ac0872c0d55f2dc98b6177802fc96c6b66b309dfee1e4b",
            "emotions.xml": "dbce8e6ccbbb2fcbfd9e9edbb230d7ed12692c6e13f59fdbc0161fa9b6cf2dc0",
        },
    ),
    "flags": Entry(
        f"{_MULAN}/flags",
        {
            "flags.arff": "d3ed8b5683f1b27e68069aad2c29388bb57d4caa5041b559e646cc3854a0cd1e",
            "flags.xml": "7c9ed21a91b716b91f811323e20ee5a260ea2da62a5edcfeb1b91ec855a48f17",
        },
    ),
    "foodtruck": Entry(
        f"{_MULAN}/foodtruck",
        {
            "foodtruck.arff": "f69e028cd3427b009a2b3147d78e6c955bc43c9dc1434d23e589a206fa332be3",
            "foodtruck.xml": "a018e2a20480ef0c90c588ecc0bc4912f272a091fc26b00482377338e48b0c0d",
        },
    ),
    "genbase": Entry(
        f"{_MULAN}/genbase",
        {
            "genbase.arff": "cb23052a49191e36e9a59cd661e97d79bed2e3f2583030a206692b57bf1e3671",
            "genbase.xml": "198e8a1d7070e9603119e02e626cedc589db7577339b307b06f5192047b69eb9",
        },
    ),
    "medical": Entry(
        f"{_MULAN}/medical",
        {
            "medical.arff": "ad0630a9a409ed0023c3bb56a0be7610b635c1ca185c6035e3b198b01167aac4",
            "medical.xml": "51fa9d5c09e48caff3f0a0c75db1c9aa85944f8e35451f3ad8bd56fc422286ce",
        },
    ),
    "rcv1-s1": Entry(
        None,
        {
            "rcv1-s1.npz": "9c5998325e102015a162144bf560ae339acafe9151f55e95898a89f14afe7722",
        },
    ),
    "scene": Entry(
        f"{_MULAN}/scene",
        {
            "scene-train.arff": "b53ba93bdf412de922e3960389bcee24744fa3e872ce610511fc1d750888b64d",
            "scene-test.arff": "ea38d20296b3ff7e220f477a3b802a9bcb2d768881fe6ee163efbc97ea527a42",
            "scene.xml": "55d8b247b949ad5c52e5a73d8c6775ec6e5469ce9682465b45b333b68ee4bcc5",
        },
    ),
    "tmc2007": Entry(
        _TMC,
        {
            "tmc2007.mat": "935b86d0bf176fb4720ecb09c27721f303311a92f7971c24f9eeca1e5b3a373e",
        },
    ),
    "yeast": Entry(
        f"{_MULAN}/yeast",
        {
            "yeast.arff": "55c07a3b6ff885ae338fb6987a1d57f55572b29809922c2822c4885c61230dd7",
            "yeast.xml": "c3056cc26444b5158b1588d1b73bec9c45429e10f0957ad085903423cb81f247",
        },
    ),
}


def names() -> list[str]:
    """The data sets that `load` knows."""
    return list(CATALOGUE)


def cache_folder() -> Path:
    """`DELA_CACHE`, or `dela_tf` in the user's cache folder."""
    if chosen := os.environ.get("DELA_CACHE"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "dela_tf"


def load(name: str) -> Dataset:
    """Read a data set from `DELA_DATA`, else from the cache, else download it into the cache.

    Training and test parts are joined. `DELA_MIRROR` names another address to download from.
    """
    name = checks.choice("name", str(name).lower(), CATALOGUE)
    entry, local = CATALOGUE[name], os.environ.get("DELA_DATA")
    if local and all((Path(local) / file).is_file() for file in entry.files):
        folder = Path(local)
    else:
        folder = cache_folder()
        for file, checksum in entry.files.items():
            if not (folder / file).is_file() or files.checksum(folder / file) != checksum:
                _download(os.environ.get("DELA_MIRROR") or entry.address, folder / file, checksum)
    first, *rest = (read(folder / file) for file in entry.files if not file.endswith(".xml"))
    if rest:
        x, y = (stack_rows([getattr(part, side) for part in (first, *rest)]) for side in "xy")
        first = replace(first, x=x, y=y)
    return replace(first, name=name)


def _download(address: str | None, target: Path, checksum: str) -> None:
    remedy = f"put {target.name} in a folder and name that folder in DELA_DATA"
    if address is None:
        raise InputError(f"{target.name} has no public address; {remedy}.")
    url = f"{address.rstrip('/')}/{target.name}"
    bar = Progress(*Progress.get_default_columns(), DownloadColumn(), console=Console(stderr=True))
    with atomic_file(target) as staged:
        try:
            with urllib.request.urlopen(url, timeout=30) as reply, staged.open("wb") as file, bar:
                task = bar.add_task(target.name, total=reply.length)
                while chunk := reply.read(1 << 16):
                    file.write(chunk)
                    limits.check_bytes(file.tell())
                    bar.advance(task, len(chunk))
        except (OSError, ValueError, http.client.HTTPException) as error:
            raise InputError(
                f"Could not download {url} ({error}); try again, or {remedy}."
            ) from None
        if files.checksum(staged) != checksum:
            raise InputError(f"{url} arrived with the wrong checksum; try again, or {remedy}.")
