import gc
from collections import Counter

import pytest
from hypothesis import HealthCheck, settings
from oracle import FEW_DRAWS, NO_FLUSHES, ONE_FOLD, set_all, text_of
from states import ROWS

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=40,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
gc.set_threshold(50_000)  # the default spends a twentieth of the run on the libraries' objects

# So that the workers end together. They start on different layers, to compile different kernels.
SLOWEST_FIRST = [
    "test_state",
    "test_exports",
    "test_verify",
    "test_text_files",
    "test_cluster_answers",
    "test_present",
    "test_real_logs",
    "test_from_state",
    "test_crashes",
    "test_command_line",
    "test_forget",
]


def pytest_collection_modifyitems(items):
    places = {name: place for place, name in enumerate(SLOWEST_FIRST)}
    items.sort(key=lambda item: places.get(item.path.stem, len(places)))


def pytest_terminal_summary(terminalreporter):
    """A line for each reason to skip, where `-rs` would give one for each test."""
    skipped = terminalreporter.stats.get("skipped", [])
    for reason, count in Counter(report.longrepr[2] for report in skipped).items():
        terminalreporter.write_line(f"{count} skipped: {reason.removeprefix('Skipped: ')}.")


@pytest.fixture(scope="session", autouse=True)
def no_flushes():
    """Commands in processes of their own still flush. A tmpfs would be as quick, but lacks the
    inode generations that the ledger follows."""
    with pytest.MonkeyPatch.context() as patch:
        set_all(patch, NO_FLUSHES)
        yield


@pytest.fixture
def tiny_pieces(monkeypatch):
    """Shrinks every unit of work, so that a small log meets each kind of boundary."""
    monkeypatch.setattr("streamppm_connectors.log.SMALLEST_TASK", 1)
    monkeypatch.setattr("streamppm_connectors.formats.blocks.BLOCK_BYTES", 61)
    monkeypatch.setattr("streamppm.engine.spill.CHUNK_ROWS", 50)
    monkeypatch.setattr("streamppm.engine.chunks.CHUNKS_PER_FILE", 2)
    monkeypatch.setattr("streamppm.engine.combine.RANGE_ROWS", 40)
    monkeypatch.setattr("streamppm.accumulators.populations.HELD_CELLS", 30)


@pytest.fixture
def no_reserve(monkeypatch):
    """So that a panel which is made small is all that the spectrum has."""
    monkeypatch.setattr("streamppm.accumulators.reserve.MOST_PANELS", 0)


@pytest.fixture
def few_draws(monkeypatch):
    """The prior predictive check is most of a small run's time, and has tests of its own."""
    set_all(monkeypatch, FEW_DRAWS)


@pytest.fixture
def one_fold(monkeypatch):
    """For tests that only compare spectra, or ignore them. A small log's would take ten folds."""
    set_all(monkeypatch, ONE_FOLD)


@pytest.fixture(scope="session")
def s3():
    """The URL of a bucket on an S3 server of our own, and the environment that leads there."""
    import fsspec
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    endpoint = "http://{}:{}".format(*server.get_host_and_port())
    environment = {
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_ACCESS_KEY_ID": "testing",
        "AWS_SECRET_ACCESS_KEY": "testing",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "NO_PROXY": "127.0.0.1",
        "no_proxy": "127.0.0.1",
    }
    with pytest.MonkeyPatch.context() as patch:
        for name, value in environment.items():
            patch.setenv(name, value)
        fsspec.filesystem("s3").call_s3("create_bucket", Bucket="logs")
        yield "s3://logs"
    server.stop()


@pytest.fixture
def saved(tmp_path):
    def save(content, name="log.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return save


@pytest.fixture
def state(tmp_path):
    return tmp_path / "state"


@pytest.fixture
def logs(tmp_path):
    (tmp_path / "logs").mkdir()
    return tmp_path / "logs"


@pytest.fixture
def log(tmp_path):
    (tmp_path / "logs").mkdir()
    (tmp_path / "logs" / "a.csv").write_text(text_of(ROWS[:600]))
    return tmp_path / "logs" / "a.csv"
