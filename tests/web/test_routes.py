"""Each ability of a gallery, over HTTP."""

import io
import threading
import time
import zipfile

import numpy as np
import pytest
from helpers import noise
from PIL import Image

import crossview
from crossview.data.pictures.images import read_image
from crossview.data.pictures.scenes import may_be_whole_frame
from crossview.runtime.progress import task
from crossview.web import training


def finished(client, started):
    assert started.status_code == 202, started.text
    while (job := client.get(f"/api/jobs/{started.json()['id']}").json())["state"] in ("running", "stopping"):
        time.sleep(0.05)
    return job


def png(pixels, **options):
    Image.fromarray(pixels).save(content := io.BytesIO(), "PNG", **options)
    return content.getvalue()


def test_corrections_are_undone_one_by_one(client, gallery):
    before = gallery.entries()
    assert client.patch("/api/images", json={"ids": [1], "identiti": "Ada"}).status_code == 422
    assert client.patch("/api/images", json={"ids": [1], "identity": "Ada", "time": "2026-03-01"}).json()["images"] == 1
    assert client.patch("/api/images", json={"ids": [2], "unusable": True}).json() == {"images": 1}
    assert client.post("/api/merge", json={"identities": ["person_0101"], "into": "Ada"}).json() == {"images": 3}
    made_up = client.post("/api/split", json={"ids": [4]}).json()["identity"]
    assert [entry.id for entry in gallery.images("Ada")] == [1, 5, 6]
    assert [client.get(f"/api/images/{number}").json()["unusable"] for number in (1, 2)] == [False, True]
    gallery.rename("person_0102", "élan")
    names = [one["name"] for one in client.get("/api/identities").json()]
    assert (names[:3], names[-1]) == (["Ada", "élan", "person_0100"], made_up)
    events = client.get("/api/history").json()[:-1]
    assert [event["kind"] for event in events] == ["rename", "split", "merge", "unusable", "relabel"]
    assert client.post("/api/undo", json={"expected": events[1]["id"]}).status_code == 400
    assert [client.post("/api/undo").json() for _ in events] == events
    assert gallery.entries() == before


def test_erasing_by_time_can_be_tried_first(client, gallery):
    gallery.relabel([1, 2], time="2026-03-01")
    checked = finished(client, client.post("/api/check"))
    assert (checked["result"]["images"], checked["result"]["problems"]) == (60, [])
    plan = client.post("/api/remove", json={"until": "2026-03-01", "dry_run": True}).json()
    assert (plan["identities"], plan["undated"], len(gallery)) == ({"person_0100": 2}, 58, 60)
    assert client.get("/api/jobs").json() == [checked]
    assert client.post("/api/remove", json={"until": "2026-03-01"}).json()["ids"] == [1, 2]
    assert (len(gallery), client.get("/api/jobs").json()) == (58, [])
    gallery.rename("person_0101", "Ada")
    assert client.delete("/api/history").status_code == 204
    assert client.post("/api/undo").status_code == 400


def test_a_change_based_on_an_earlier_revision_is_refused(client, gallery):
    seen = {"Crossview-Revision": str(client.get("/api/info").json()["revision"])}
    done = client.patch("/api/identities", json={"old": "person_0100", "new": "Ada"}, headers=seen)
    assert done.headers["Crossview-Revision"] == str(gallery.revision)
    assert client.get(f"/api/history/{done.headers['Crossview-Change']}").json()["kind"] == "rename"
    before, question = gallery.entries(), client.get("/api/review").json()["question"]["id"]
    for verb, route, body in [
        ("PATCH", "images", {"json": {"ids": [1], "identity": "person_0100"}}),
        ("PATCH", "identities", {"json": {"old": "Ada", "new": "Bea"}}),
        ("POST", "merge", {"json": {"identities": ["person_0101"], "into": "person_0100"}}),
        ("POST", "split", {"json": {"ids": [1]}}),
        ("POST", "review", {"json": {"question": question, "reply": "same"}}),
        ("POST", "remove", {"json": {"identity": "Ada"}}),
        ("POST", "images", {"files": {"files": png(noise(0))}}),
        ("POST", "upgrade", {"data": {"model": "person"}}),
        ("DELETE", "history", {}),
    ]:
        assert client.request(verb, f"/api/{route}", headers=seen, **body).status_code == 412, route
    assert gallery.entries() == before
    assert client.post("/api/undo").json() == client.get("/api/undone").json()[0]
    assert client.get(f"/api/history/{done.headers['Crossview-Change']}").status_code == 404
    assert (client.post("/api/redo").status_code, gallery.entries()) == (200, before)


def test_an_erasure_by_another_process_makes_the_server_forget_a_result(client, gallery, unseen):
    upload = {"files": ("secret.png", (unseen / "person_0100/cam_1/0.png").read_bytes())}
    assert finished(client, client.post("/api/identify", files=upload))["result"][0]["identity"] == "person_0100"
    crossview.Gallery(gallery.folder).remove("person_0100")
    assert client.get("/api/jobs").json() == []


def test_an_upload_keeps_its_folders_but_names_no_file_of_the_server(client, gallery):
    names = ["day1/IMG_0001.png", "day2/IMG_0001.png", "/photos/a.png", "../b.png"]
    client.post("/api/images", files=[("files", (name, png(noise(seed)))) for seed, name in enumerate(names)])
    assert [entry.path for entry in gallery.images("")] == [*names[:2], "a.png", "b.png"]


def test_names_are_found_as_the_page_shows_them(client, gallery):
    gallery.rename("person_0100", "Łukasz")
    gallery.rename("person_0101", made_up := "individual_007~7b8c012345")
    for query, found in [("containing=luk", ["Łukasz"]), ("like=luk", []), ("like=No. 007 7b8c", [made_up])]:
        assert [one["name"] for one in client.get(f"/api/identities?{query}").json()] == found


def test_a_download_holds_what_export_writes(client, gallery, tmp_path):
    gallery.merge("person_0100", "=1+1")
    gallery.export(out := tmp_path / "export")
    written = {file.relative_to(out).as_posix(): file.read_bytes() for file in out.rglob("*.*")}
    with zipfile.ZipFile(io.BytesIO(client.get("/api/export").content)) as archive:
        assert {name: archive.read(name) for name in archive.namelist()} == written
    assert len(written) == 72
    assert client.get("/api/export/sightings.csv").content == written["sightings.csv"]
    assert client.get("/api/export/gallery.sqlite").status_code == 422


def test_boxes_are_cut_from_the_upright_photo_and_keep_its_time(client, gallery):
    upright, exif = noise(0, 400, 640), Image.Exif()
    exif[0x0112], exif.get_ifd(0x8769)[0x9003] = 6, "2026:03:01 14:05:06"
    frame = png(np.ascontiguousarray(np.rot90(upright)), exif=exif, compress_level=0)
    files = [("files", ("a.png", content)) for content in (frame, png(noise(1)), b"%PDF")]
    whole, crop, unreadable = client.post("/api/previews", files=files).json()
    assert (whole["width"], whole["whole_frame"], crop["whole_frame"]) == (640, True, False)
    assert (unreadable["picture"], "not an image" in unreadable["problem"]) == ("", True)
    for boxes, cause in [(["1,2,3", ""], "left,top"), (["700,0,9,9", ""], "no pixel"), (["0,0,9,9"], "for each")]:
        assert cause in client.post("/api/images", files=files[:2], data={"boxes": boxes}).json()["detail"]
    client.post("/api/images", files=files[:2], data={"boxes": ["10,20,48,128", ""], "times": ["2020-01-01"] * 2})
    assert [entry.time for entry in gallery.images("")] == [whole["time"], "2020-01-01"]
    assert whole["time"].startswith("2026-03-01")
    assert np.array_equal(read_image(io.BytesIO(client.get("/api/images/61/crop").content)), upright[20:148, 10:58])


@pytest.mark.parametrize(
    ("size", "for_people", "for_animals"),
    [((1080, 1920), True, True), ((4000, 3000), True, True), ((288, 384), True, False), ((900, 400), False, False)],
)
def test_which_pictures_may_be_whole_frames(size, for_people, for_animals):
    assert [may_be_whole_frame(size, crop) for crop in ((128, 48), (224, 224))] == [for_people, for_animals]


def test_identify_and_review(client, gallery, unseen):
    gallery.remove(ids=[1, 4])
    paths = [unseen / name / "cam_1/0.png" for name in ("person_0100", "person_0101")]
    files, expected = [("files", (path.name, path.read_bytes())) for path in paths], gallery.identify(paths, camera="x")
    rows = finished(client, client.post("/api/identify", files=files * 501, data={"camera": "x"}))["result"]
    assert [(row["verdict"], row["candidate"]) for row in rows] == [
        (one.verdict, one.candidate) for one in expected
    ] * 501
    assert len(gallery) == 58
    rows = finished(client, client.post("/api/identify", files=files, data={"enrol": "true"}))["result"]
    assert sorted(row["id"] for row in rows) == [61, 62]

    body = {"question": client.get("/api/review").json()["question"]["id"], "reply": "different"}
    assert client.post("/api/review", json=body).json()["change"] == gallery.history()[0].id
    assert "answered already" in client.post("/api/review", json=body).json()["detail"]
    assert client.get("/api/review").json()["progress"]["answered"] == 1


def test_the_model_changes_by_training_or_upload(client, gallery, model_file):
    assert "Unknown method" in finished(client, client.post("/api/train", json={"method": "magic"}))["error"]
    trained = finished(client, client.post("/api/train", json={"method": "lomo+euclidean", "force": True}))
    assert (trained["result"]["switched"], gallery.model.method) == (True, "lomo+euclidean")
    assert client.post("/api/upgrade", data={"model": str(model_file)}).status_code == 400
    assert client.post("/api/upgrade", files={"file": ("a.model", b"text")}).status_code == 400
    assert finished(client, client.post("/api/upgrade", files={"file": model_file.read_bytes()}))["state"] == "done"
    assert gallery.model.fingerprint == crossview.load(model_file).fingerprint


def test_a_large_gallery_is_trained_in_another_process(client, gallery, monkeypatch):
    monkeypatch.setattr(training, "_MAX_IN_PROCESS", 0)
    monkeypatch.setattr(gallery, "train", pytest.fail)
    trained = finished(client, client.post("/api/train", json={"method": "lomo+euclidean", "force": True}))
    assert trained["stage"] == "Embedding the stored crops"
    assert (trained["result"]["switched"], client.get("/api/info").json()["method"]) == (True, "lomo+euclidean")


def test_one_job_runs_at_a_time_and_can_be_stopped(client, gallery, monkeypatch):
    released = threading.Event()

    def check(repair):
        with task("Checking", 2) as advance:
            released.wait(60)
            advance()

    monkeypatch.setattr(gallery, "check", check)
    started = client.post("/api/check")
    address = f"/api/jobs/{started.json()['id']}"
    assert client.post("/api/train").status_code == 409
    assert client.delete(address).json()["state"] == "stopping"
    released.set()
    assert finished(client, started)["state"] == "stopped"
    assert (client.delete(address).status_code, client.get(address).status_code) == (200, 404)
