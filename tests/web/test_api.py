import io
import tempfile

import pytest
from fastapi.testclient import TestClient
from helpers import noise
from PIL import Image

import crossview
from crossview.web.api import create_app
from crossview.web.guard import MAX_UPLOAD_BYTES


@pytest.fixture
def client(gallery):
    return TestClient(create_app(gallery), base_url="http://127.0.0.1:8000")


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "localhost:8000", "Origin": "http://localhost:8000"}, 200),
        ({"Host": "[::1]:8000"}, 200),
        ({"Host": "other.example"}, 403),
        ({"Host": "127.0.0.1.other.example"}, 403),
        ({"Origin": "http://other.example"}, 403),
        ({"Origin": "http://127.0.0.1:9000"}, 403),
        ({"Origin": "null"}, 403),
    ],
)
def test_foreign_hosts_and_origins_are_refused(client, gallery, headers, status):
    assert client.delete("/api/identities?identity=person_0100", headers=headers).status_code == status
    assert len(gallery) == (57 if status == 200 else 60)


def test_any_other_address_needs_the_token(gallery):
    with pytest.raises(crossview.InputError, match="token"):
        crossview.serve(gallery, host="0.0.0.0")
    client = TestClient(create_app(gallery, "0.0.0.0", "a long; secret"), base_url="http://127.0.0.1")
    assert {
        client.get(path).status_code
        for path in ("/", "/?token=é", "/api/info", "/api/images/1/thumbnail", "/openapi.json")
    } == {401}
    assert client.get("/api/info", headers={"Authorization": "Bearer a long; secret"}).status_code == 200
    assert client.get("/", params={"token": "a long; secret"}).status_code == client.get("/api/info").status_code == 200


def test_uploads_are_limited_and_checked(client, gallery):
    assert client.post("/api/search", files={"files": bytes(MAX_UPLOAD_BYTES + 1)}).status_code == 413
    assert client.post("/api/search", content=iter([b"unsized"])).status_code == 411
    response = client.post("/api/images", files={"files": ("notes.png", b"text")})
    assert (response.status_code, "notes.png" in response.json()["detail"], len(gallery)) == (400, True, 60)


def test_a_large_upload_never_reaches_the_disk(client, monkeypatch):
    Image.fromarray(noise(0, 1000, 1000)).save(picture := io.BytesIO(), "BMP")
    monkeypatch.setattr(tempfile, "TemporaryFile", lambda **_: pytest.fail("The upload was written to a file."))
    assert len(client.post("/api/search", files={"files": picture.getvalue()}).json()["results"]) == 24


def test_mistakes_are_refused_with_their_cause(client, gallery):
    gallery.add(noise(0))
    upload = {"files": gallery.thumbnail(1)}
    for response, cause in [
        (client.delete("/api/identities?identity="), "empty"),
        (client.delete("/api/images/9999"), "9999"),
        (client.post("/api/search?camera=cam1", files=upload), "'cam_1'"),
        (client.get("/api/images/1/similar?since=2026-03-01"), "no image with a time"),
        (client.post("/api/images", files=upload, data={"identity": "Person_0100"}), "'person_0100'"),
        (client.patch("/api/identities", json={"old": "person_0101", "new": "Person_0100"}), "'person_0100'"),
    ]:
        assert (response.status_code, cause in response.json()["detail"]) == (400, True)
    assert len(gallery) == 61


def test_no_file_is_served_by_name(client):
    assert {
        client.get(path).status_code
        for path in ("/gallery.sqlite", "/..%2fapi.py", "/static/app.js", "/api/images/999/thumbnail")
    } == {404}


def test_the_interface_is_documented_without_outside_scripts(client):
    page = client.get("/docs").text
    assert "POST /api/search" in page
    assert "http://" not in page.replace("https", "http")
    assert "/api/identities" in client.get("/openapi.json").json()["paths"]
