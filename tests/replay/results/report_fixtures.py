import pytest

import replay

from . import rivals, studies


@pytest.fixture(scope="session")
def study(tmp_path_factory):
    return studies.build(tmp_path_factory.mktemp("report") / "warehouse")


@pytest.fixture(scope="session")
def written(study):
    return replay.report(*studies.POLICIES, output=study.parent / "report.html", warehouse=study)


@pytest.fixture(scope="session")
def rival_systems(tmp_path_factory):
    return rivals.build(tmp_path_factory.mktemp("rivals") / "warehouse")
