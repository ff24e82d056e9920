"""Adding a batch, in a real browser."""

from playwright.sync_api import expect
from web.browsing import hold, press, tab, transfer

import crossview


def test_a_batch_is_filed_once_and_stays_filed_until_it_is_undone(visit, model, unseen, tmp_path):
    page = visit(gallery := crossview.Gallery(tmp_path / "new", model))
    banner, ready = page.locator(".banner:not(.weak)"), page.get_by_role("heading", name="ready")
    expect(page.locator("h1")).to_have_text("This gallery is empty")
    transfer(page, "drop", files := sorted(unseen.glob("person_010[0-3]/*/*.png")))
    press(page, "Take out picture (2).png")
    expect(ready).to_have_text("11 pictures ready")
    page.get_by_role("button", name="Identify and file").press("Enter")
    expect(banner).to_contain_text("Filed: 11 new")
    expect(banner).to_contain_text(f"({gallery.info()['identities']} individual")
    assert [(entry.decided_by, bool(entry.time)) for entry in gallery.entries()] == [("model", True)] * 11
    assert len({entry.path for entry in gallery.entries()}) == 11

    gallery.relabel([1], "Ada")
    for undone, shown in (("Ada", banner), ("11 images", ready)):
        tab(page, "History")
        page.locator(".changes li", has_text=undone).get_by_role("button", name="Undo").click()
        expect(page.locator(".undone")).to_contain_text(undone)
        tab(page, "Add")
        expect(shown).to_be_visible()
        expect(banner.or_(ready)).to_have_count(1)

    gallery.redo()
    transfer(page, "drop", files[:1])
    expect(ready).to_have_text("1 picture ready")
    page.fill("[name=camera]", "gate")
    press(page, "Identify and file")
    expect(banner).to_contain_text("Nothing to file. In the gallery already: 1 picture.")


def test_a_job_survives_a_network_cut_and_a_reload(visit, gallery, people, monkeypatch):
    released, page = hold(monkeypatch, gallery, "identify"), visit(gallery, "add")
    page.set_input_files(".drop input", people / "person_0001/cam_2/0.png")
    press(page, "Identify and file")
    expect(job := page.locator(".job")).to_contain_text("Working · 1 of 4")
    page.reload()
    expect(job.locator("progress")).to_have_js_property("position", 0.25)
    page.context.set_offline(True)
    expect(job).to_contain_text("Waiting for the connection")
    page.context.set_offline(False)
    expect(job).to_contain_text("Working · 1 of 4")
    released.set()
    expect(page.locator(".banner:not(.weak)")).to_contain_text("Filed: 1")
    expect(page.locator(".group").get_by_alt_text("0.png")).to_be_visible()
