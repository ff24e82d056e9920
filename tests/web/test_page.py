import shutil
import socket
import subprocess
import sys

import pytest
from playwright.sync_api import expect, sync_playwright

pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium on the PATH")
TRANSFER = """([kind, bytes]) => {
    const data = new DataTransfer();
    data.items.add(new File([new Uint8Array(bytes)], "picture.png", {type: "image/png"}));
    const Kind = kind === "drop" ? DragEvent : ClipboardEvent;
    document.dispatchEvent(new Kind(kind, {dataTransfer: data, clipboardData: data}));
}"""


@pytest.fixture
def page(gallery):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [sys.executable, "-m", "crossview", "serve", gallery.folder, "--port", str(port)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server, sync_playwright() as playwright:
        try:
            next(line for line in server.stderr if line.startswith("Open"))
            page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
            addresses, errors = [], []
            page.on("request", lambda request: addresses.append(request.url.removeprefix("blob:")))
            page.on("pageerror", lambda error: errors.append(error))
            page.on("dialog", lambda dialog: dialog.accept() if dialog.type == "confirm" else errors.append(dialog))
            expect.set_options(timeout=30_000)
            page.goto(f"http://127.0.0.1:{port}/")
            yield page
            assert not errors
            assert all(address.startswith(f"http://127.0.0.1:{port}/") for address in addresses)
        finally:
            server.kill()


def test_search_add_rename_and_remove(page, gallery, unseen, people):
    verdict, cards = page.locator("#verdict b"), page.locator("#results figure")
    for kind, name in (("drop", "person_0101"), ("paste", "person_0102")):
        page.evaluate(TRANSFER, [kind, list((unseen / name / "cam_1/0.png").read_bytes())])
        expect(verdict).to_have_text(f"Match: {name}")
    expect(cards.first).to_contain_text("cam_1")
    cards.first.locator(".picture").click()
    expect(page.locator("#add")).to_be_hidden()
    page.select_option("[name=camera]", "cam_2")
    expect(cards).to_have_count(20)

    page.select_option("[name=false_alarm]", "0.01")
    page.set_input_files("#files", people / "person_0001/cam_2/0.png")
    expect(page.locator("#add")).to_be_visible()
    expect(verdict).to_have_text("Nobody here matches")
    name = "<img src=x onerror=alert(1)>"
    page.fill("#add [name=identity]", name)
    page.fill("#add [name=camera]", "cam_2")
    page.click("#add button")
    expect(verdict).to_have_text(f"Match: {name}")

    page.click("#show-identities")
    page.locator("#identity-cards .name", has_text=name).click()
    for name in ("<script>", "=1+1", "../x", "O'Brien"):
        page.fill("#rename input", name)
        page.press("#rename input", "Enter")
        expect(page.locator("#identity-name")).to_have_text(name)
        assert len(gallery.images(name)) == 1
    page.click("#remove")
    expect(page.locator("#message")).to_contain_text("Removed 1 image. 1 of those images trained the model")
    expect(page.locator("#identity-cards figure")).to_have_count(20)

    gallery.remove(ids=range(1, 61))
    page.reload()
    page.set_input_files("#files", people / "person_0001/cam_2/0.png")
    expect(page.locator("#message")).to_contain_text("The gallery is empty")
    page.fill("#add [name=identity]", "Ada")
    page.click("#add button")
    expect(verdict).to_have_text("Match: Ada")
