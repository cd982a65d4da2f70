import shutil
from pathlib import Path

import pytest

RELEASES = sorted(Path(__file__).parent.glob("release-*.tar.xz"))


@pytest.fixture(scope="module", params=RELEASES, ids=lambda path: path.name.split(".")[0])
def release(request, tmp_path_factory):
    """A folder of what `tools.release.pin_release` wrote with a released commit."""
    shutil.unpack_archive(request.param, folder := tmp_path_factory.mktemp("release"))
    return folder
