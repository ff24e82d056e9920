"""What is asked of the hub, seen by a stand-in for it on loopback."""

import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import huggingface_hub
import pytest

from crossview import InputError
from crossview.features.backbone import FAMILIES
from crossview.features.hub import REVISIONS, pretrained_folder
from crossview.runtime.defaults import DETECTOR


@pytest.fixture
def asked(tmp_path, monkeypatch):
    """The names and revisions that were downloaded."""
    calls = []
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(
        huggingface_hub, "snapshot_download", lambda name, revision, **_: calls.append((name, revision)) or tmp_path
    )
    return calls


@pytest.mark.parametrize(
    "name",
    ["my-network", "./gone/dino", "/gone/dino", "a/b/c", "gone/", "C:\\gone", "~/dino", "models/dnio", "modles/dino"],
)
def test_a_mistyped_folder_is_not_sent_to_the_hub(name, asked, tmp_path):
    (tmp_path / "models/dino").mkdir(parents=True)
    with pytest.raises(InputError, match=r"is not a folder here.*Check the path"):
        pretrained_folder(name)
    assert asked == []


def test_default_networks_are_pinned_and_fetched_once(asked, tmp_path):
    (tmp_path / "facebook").mkdir()
    defaults = [DETECTOR, *(family.default for family in FAMILIES.values())]
    for name in [*defaults, "someone/else"]:
        pretrained_folder(name)
    assert asked == [*((name, REVISIONS[name]) for name in defaults), ("someone/else", None)]
    snapshot = tmp_path / "cache" / f"models--{DETECTOR.replace('/', '--')}" / "snapshots" / REVISIONS[DETECTOR]
    snapshot.mkdir(parents=True)
    for file in ("config.json", "model.safetensors"):
        (snapshot / file).touch()
    assert (pretrained_folder(DETECTOR), len(asked)) == (snapshot, 4)


def test_the_hub_is_told_nothing_about_the_machine_even_if_its_client_was_imported_first(tmp_path):
    agents = []

    class Hub(BaseHTTPRequestHandler):
        def do_GET(self):
            agents.append(self.headers["User-Agent"])
            self.send_error(404)

    program = "import huggingface_hub.constants, crossview.features.hub as hub; hub.pretrained_folder('someone/else')"
    with HTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        settings = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
        settings |= {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "HF_HOME": str(tmp_path)}
        done = subprocess.run(
            [sys.executable, "-c", program], env=settings, cwd=tmp_path, capture_output=True, text=True
        )
        server.shutdown()
    assert "the Hugging Face hub did not provide it" in done.stderr
    assert {part.split("/")[0] for agent in agents for part in agent.split("; ")} == {"unknown", "hf_hub", "python"}
