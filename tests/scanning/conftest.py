import pytest
from support.scans import two_polyps
from support.toy_models import toy_classifier, toy_segmenter


@pytest.fixture(scope="session")
def segmenter(tmp_path_factory):
    return toy_segmenter(tmp_path_factory.mktemp("models") / "toy-polyp")


@pytest.fixture(scope="session")
def classifier(tmp_path_factory):
    return toy_classifier(tmp_path_factory.mktemp("models") / "toy-capsule")


@pytest.fixture(scope="session")
def video(tmp_path_factory):
    return two_polyps(tmp_path_factory.mktemp("videos") / "colon.mp4")


@pytest.fixture(scope="module")
def scheduler():
    from distributed import LocalCluster

    settings = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    with LocalCluster(n_workers=2, threads_per_worker=1, **settings) as cluster:
        yield cluster.scheduler_address
