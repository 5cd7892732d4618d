import pytest

from tests.support.lab import Lab, certified_host


@pytest.fixture(scope="package")
def lab_host(tmp_path_factory):
    with certified_host(tmp_path_factory.mktemp("host")) as host:
        yield host


@pytest.fixture
def lab(lab_host, tmp_path_factory, monkeypatch):
    with Lab(lab_host, tmp_path_factory.mktemp("lab"), monkeypatch) as lab:
        yield lab


@pytest.fixture(params=["asyncssh", "openssh"])
def client(request):
    return request.param
