import hashlib
import importlib.util
import socket
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pandas as pd
import pytest
from sklearn.tree import DecisionTreeClassifier

from kexp import datasets
from kexp.data.dataset import load_dataset
from kexp.data.encoding import plan_layout
from kexp.errors import InputError
from kexp.settings import Settings

TABLE = b"hours,left\n150,1\n210,0\n180,0\n"


class Files(BaseHTTPRequestHandler):
    def do_GET(self):
        body = {"/good": TABLE, "/wrong": TABLE + b"1,1\n", "/cut": TABLE[:5]}.get(self.path)
        self.send_response(200 if body else 404)
        self.send_header("Content-Length", str(len(TABLE if self.path == "/cut" else body or b"")))
        self.end_headers()
        self.wfile.write(body or b"")

    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def offer(monkeypatch, tmp_path):
    """Points the download at pages of a loopback server; "down" is a port held with no listener."""
    with HTTPServer(("127.0.0.1", 0), Files) as server, socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()

        def offer(*pages):
            ports = {page: closed.getsockname()[1] if page == "down" else server.server_port for page in pages}
            monkeypatch.setattr(datasets, "HR_ADDRESSES", [f"http://127.0.0.1:{ports[p]}/{p}" for p in pages])

        offer("down")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.delenv("KEXP_DATA", raising=False)
        monkeypatch.setattr(datasets, "HR_SHA256", hashlib.sha256(TABLE).hexdigest())
        monkeypatch.setattr(datasets, "_cache_folder", lambda: tmp_path / "cache")
        yield offer
        server.shutdown()


@pytest.mark.parametrize("first", ["good", "down", "gone"])
def test_hr_is_downloaded_from_either_address_and_then_cached(offer, first):
    offer(first, "good")
    assert datasets.hr().hours.tolist() == [150, 210, 180]
    offer("down")
    sample = load_dataset(datasets.hr, Settings(target="left"))
    assert (sample.sha256, sample.simulated) == (hashlib.sha256(TABLE).hexdigest(), False)


@pytest.mark.parametrize(("page", "message"), [("wrong", "checksum"), ("gone", "404"), ("cut", "could not")])
def test_a_bad_answer_is_an_error_and_leaves_nothing(offer, tmp_path, page, message):
    offer(page, "down")
    with pytest.raises(InputError, match=message):
        datasets.hr()
    assert not list((tmp_path / "cache").iterdir())


def test_a_damaged_cache_is_an_error_with_no_network(tmp_path):
    (tmp_path / "cache").mkdir()
    (tmp_path / "cache" / datasets.HR_FILE).write_bytes(TABLE[:-4])
    with pytest.raises(InputError, match="checksum"):
        datasets.hr()


@pytest.mark.parametrize("name", ["", datasets.HR_FILE])
def test_kexp_data_comes_first(offer, monkeypatch, tmp_path, name):
    offer("good")
    (tmp_path / datasets.HR_FILE).write_text("part,left\nIT,1\nhr,0\n")
    monkeypatch.setenv("KEXP_DATA", str(tmp_path / name))
    assert list(datasets.hr()) == ["part", "left"]


def test_with_no_network_hr_is_simulated_says_so_and_can_be_learned():
    sample = load_dataset(datasets.hr, Settings(target="left"))
    assert (sample.source, sample.simulated) == ("hr-simulated", True)
    assert "KEXP_DATA" in sample.notes[0]
    rows = np.arange(10_000)
    x, y = (
        plan_layout(sample, rows, "none").fit(sample.features, rows).transform(sample.features),
        sample.truth.left,
    )
    tree = DecisionTreeClassifier(min_samples_leaf=10, random_state=0).fit(x[rows], y[rows])
    assert x.shape == (14_999, 20)
    assert 0.955 < tree.score(x[10_000:], y[10_000:]) < 0.99


def test_the_packaged_data_sets():
    abalone, iris, (x, y) = datasets.abalone(), datasets.iris(), datasets.digits()
    assert abalone.shape == (4177, 8)
    assert abalone.iloc[0].tolist() == pytest.approx([0.455, 0.365, 0.095, 0.514, 0.2245, 0.101, 0.15, 15])
    assert (abalone.attrs["source"], iris.attrs["source"]) == ("abalone", "iris")
    assert iris.Species.value_counts().to_dict() == {"setosa": 50, "versicolor": 50, "virginica": 50}
    assert (x.shape, x.min(), x.max(), set(y)) == ((1797, 8, 8, 1), 0, 1, set(range(10)))


@pytest.mark.parametrize("header", [True, False])
@pytest.mark.parametrize("sex", [True, False])
def test_abalone_from_a_file(tmp_path, header, sex):
    expected, path = datasets.abalone()[:40], tmp_path / "shells.csv"
    written = expected.rename(columns={"Age": "rings"}).iloc[:, ::-1] if header else expected.copy()
    if sex:
        written.insert(0, "Sex", ["M", "F"] * 20)
    written.to_csv(path, header=header, index=False)
    pd.testing.assert_frame_equal(datasets.abalone(path), expected, check_dtype=False)
    sample = load_dataset(datasets.abalone(path), Settings(target="Age"))
    assert (sample.sha256, sample.notes) == (hashlib.sha256(path.read_bytes()).hexdigest(), ())
    assert "shells.csv" in sample.source


def test_a_frame_derived_from_a_file_does_not_pass_for_that_file(tmp_path):
    datasets.abalone()[:40].to_csv(tmp_path / "shells.csv", index=False)
    frame = datasets.abalone(tmp_path / "shells.csv")
    frames = [frame, frame.assign(Age=frame.Age + 1), frame[::-1], frame.copy()]
    hashes = [load_dataset(each, Settings(target="Age")).sha256 for each in frames]
    assert [hashes.index(each) for each in hashes] == [0, 1, 2, 0]


def test_abalone_says_what_is_missing(monkeypatch, tmp_path):
    (tmp_path / "other.csv").write_bytes(TABLE)
    with pytest.raises(InputError, match="2 number columns"):
        datasets.abalone(tmp_path / "other.csv")
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(InputError, match="examples"):
        datasets.abalone()


@pytest.mark.real_data
@pytest.mark.parametrize(
    ("read", "name", "target", "shape"),
    [
        (datasets.abalone, "abalone.data", "Age", (4177, 7)),
        (datasets.abalone, "abalone_train.csv", "Age", (3320, 7)),
        (datasets.hr, "HR_comma_sep.csv", "left", (14_999, 20)),
        (datasets.hr, "HR_comma_sep_Department.csv", "left", (14_999, 20)),
        (datasets.iris, "iris.csv", "Species", (150, 4)),
        (datasets.iris, "iris_with_id.csv", "Species", (150, 4)),
    ],
)
def test_real_files_give_the_inputs_that_the_experiments_expect(real_data, read, name, target, shape):
    sample = load_dataset(read(real_data / "seed" / name), Settings(target=target))
    assert (len(sample), *plan_layout(sample, sample.rows, "standard").shape) == shape
