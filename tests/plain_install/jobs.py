"""What a plain install does, and what it says of the rest. `test_plain_install.py` runs these without the extras."""

import json
import pydoc
import shutil
from pathlib import Path

import pytest
from fastapi.testclient import TestClient
from sklearn.pipeline import make_pipeline

import crossview
from crossview.data.synthetic import write_people
from crossview.web.api import create_app

STORED = Path(__file__).parents[1] / "stored/format-1"
DINOV2 = STORED / "tiny-dinov2"


@pytest.fixture(scope="module")
def few(tmp_path_factory):
    return write_people(tmp_path_factory.mktemp("few"), range(6))


@pytest.fixture
def no_long_work(monkeypatch):
    for module in ("training.train", "protocols.running", "protocols.evaluating"):
        monkeypatch.setattr(f"crossview.{module}.survey", lambda *_, **__: pytest.fail("The images were read"))


def test_the_demo_files_photos_which_can_be_reviewed_and_served(run, tmp_path, monkeypatch):
    monkeypatch.setattr("crossview.protocols.demo._IDENTITIES", 50)
    monkeypatch.setattr("crossview.protocols.demo._UNSEEN", 20)
    status, output, _ = run("demo", "--out", tmp_path)
    assert (status, '".[video]"' in output, (tmp_path / "video").exists()) == (0, True, False)
    assert all((tmp_path / name).is_file() for name in ("cmc.png", "matches.png", "who.csv", "who.html"))
    gallery = crossview.Gallery(tmp_path / "catalogue")
    with TestClient(create_app(gallery), base_url="http://127.0.0.1") as client:
        assert client.get("/api/info").json()["images"] == 60
        assert client.get("/api/review").status_code == 200


def test_a_plain_train_names_its_method_and_so_does_a_benchmark(run, few, tmp_path):
    status, output, errors = run("train", few, "--out", tmp_path / "model")
    assert (status, "fusion-no-hybrid" in output, '".[torch]"' in errors) == (0, True, True)
    assert crossview.load(tmp_path / "model").method == "fusion-no-hybrid"
    status, output, _ = run("benchmark", few, "--trials", 1, "--json", "-", "--report", tmp_path / "report.html")
    assert (status, json.loads(output)[0]["method"]) == (0, "fusion-no-hybrid")


def test_animal_trains_without_its_hybrid_branch_also_in_a_gallery(run, few, tmp_path, monkeypatch):
    monkeypatch.setattr("crossview.features.backbone.pretrained_folder", lambda _: DINOV2)
    assert run("gallery", "add", tmp_path / "gallery", few, "--model", "animal")[0] == 0
    gallery = crossview.Gallery(tmp_path / "gallery")
    assert "animal without its hybrid branch" in gallery.train(force=True).summary
    assert gallery.model.method == "animal-no-hybrid"
    gallery.model.export(tmp_path / "model.onnx")


def test_person_trains(person_networks, few):
    assert crossview.train(few, "person-fast").method == "person-fast"


@pytest.mark.parametrize(
    ("method", "advice"),
    [
        ("fusion", r"(?s)--method fusion-no-hybrid.*\[torch\]"),
        *((name, r"\[torch\]") for name in ("hybrid", "hybrid-paper", "metric-ensembles", "lomo+mlapg", "sift+xqda")),
        (make_pipeline(crossview.MLAPG()), r"\[torch\]"),
        ("resnet+xqda", r"\[pretrained\]"),
    ],
)
def test_a_method_that_needs_an_extra_names_it_at_once(few, method, advice, no_long_work):
    for job in (crossview.train, crossview.benchmark):
        with pytest.raises(ImportError, match=advice):
            job(few, method)


def test_a_stored_model_that_needs_pytorch_opens_and_names_the_extra(run, few, tmp_path, no_long_work):
    gallery = crossview.Gallery(shutil.copytree(STORED / "gallery", tmp_path / "gallery"))
    assert gallery.remove("person_0101").images == 2
    with TestClient(create_app(gallery), base_url="http://127.0.0.1") as client:
        reply = client.post("/api/search", files={"files": (STORED / "query.png").read_bytes()})
    assert (reply.status_code, "needs PyTorch" in reply.json()["detail"]) == (503, True)
    for command, extra in [
        (("search", gallery.folder, STORED / "query.png"), "torch"),
        (("evaluate", STORED / "paper.model", few), "torch"),
        (("evaluate", STORED / "whitening.model", few), "pretrained"),
        (("train", few, "--out", tmp_path / "model", "--device", "cuda"), "torch"),
        (("reproduce", few, "--out", tmp_path / "tables"), "papers"),
    ]:
        status, _, errors = run(*command)
        assert (status, f'".[{extra}]"' in errors) == (1, True)
        crossview.configure()


def test_the_public_names_import_or_name_their_extra():
    assert "train" in pydoc.render_doc(crossview)
    assert all(getattr(crossview, name) for name in crossview.__all__)
    with pytest.raises(ImportError, match=r"\[torch\]"):
        crossview.LDALoss()
    with pytest.raises(ImportError, match=r"\[torch\]"):
        crossview.MLAPG().fit([[0.0, 1], [0, 2], [5, 1], [5, 3]], [0, 0, 1, 1])
