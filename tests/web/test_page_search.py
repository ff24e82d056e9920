"""Search, in a real browser."""

import re

from PIL import Image
from playwright.sync_api import expect
from web.browsing import delayed, press, transfer, type_name


def test_searching_and_filing_one_picture(visit, gallery, unseen, people, tmp_path):
    gallery.relabel(range(1, 61), time="2026-03-01 10:00")
    page = visit(gallery, "search")
    verdict, message, searches = page.locator(".verdict h2"), page.locator("#message"), []
    page.on("request", lambda sent: "/api/search" in sent.url and searches.append(sent.url))
    (pdf := tmp_path / "notes.pdf").write_bytes(b"%PDF-1.4")
    page.set_input_files(".drop input", pdf)
    expect(message).to_contain_text("Cannot read notes.pdf")
    assert page.locator("main img").count() == 0

    with delayed(page, "**/api/search*"):
        transfer(page, "paste", [unseen / "person_0101/cam_1/0.png"] * 13)
        expect(page.locator(".answer").first).to_have_text("Searching…")
        expect(page.locator(".query")).to_contain_text(re.compile("13 pictures, pooled.*2 of them are not shown"))
    expect(verdict).to_have_text("Known person_0101")
    page.fill("[name=since]", "2026-03-01")
    page.locator(".results a").first.click()
    expect(page.locator("h1")).to_have_text("person_0101")
    page.go_back()
    expect(verdict).to_have_text("Known person_0101")
    assert len(searches) == 1

    frame, person = Image.new("RGB", (640, 400), "grey"), Image.open(people / "person_0001/cam_2/0.png")
    frame.paste(person, (256, 120))
    frame.save(tmp_path / "frame.png")
    page.set_input_files(".drop input", tmp_path / "frame.png")
    expect(page.locator(".canvas img")).to_be_visible()
    page.keyboard.press("Escape")
    expect(page.locator(".answer").first).to_contain_text("This looks like a whole scene")
    expect(page.get_by_text("File under a name")).to_have_count(0)
    with delayed(page, "**/api/detections*", json=[[[left, 0, 9, 9] for left in range(40)]]):  # answered mid-drag
        press(page, "Draw a box")
        expect(page.locator(".canvas img")).to_have_js_property("naturalWidth", 640)
        canvas = page.locator(".canvas").bounding_box()
        page.mouse.move(canvas["x"] + 256 + person.width, canvas["y"] + 120 + person.height)
        page.mouse.down()
    expect(page.locator(".found button")).to_have_count(40)
    assert page.locator(".canvas").bounding_box() == canvas
    page.mouse.move(canvas["x"] + 256, canvas["y"] + 120)
    page.mouse.up()
    page.keyboard.press("Enter")
    expect(verdict).to_have_text(re.compile("New|Unsure"))

    press(page, "File under a name…")
    type_name(page, "   ")
    expect(page.locator("dialog .problem")).to_contain_text("Type a name")
    type_name(page, "PERSON_0100")
    press(page, "No, someone else")
    expect(page.locator("dialog .problem")).to_contain_text("differs only in letter case")
    type_name(page, "person_0100")
    press(page.get_by_role("dialog", name="That name is in use"), "Cancel")
    page.fill("dialog input", name := "<img src=x onerror=alert(1)>")
    page.locator("dialog .primary").evaluate("button => { button.click(); button.click(); }")
    expect(verdict).to_have_text(f"Known {name}")
    expect(message).to_contain_text("Added 1 picture")
    (stored,) = gallery.images(name)
    assert stored.time and stored.path.endswith(f"#xywh=256,120,{person.width},{person.height}")

    press(message, "Undo")
    page.locator(".results .tile", has_text="person_").get_by_text("This is them").first.click()
    expect(message).to_contain_text("Added 1 picture to person_")
    assert (len(gallery), gallery.images(name)) == (61, [])


def test_filters_labels_and_a_picture_that_is_stored_already(visit, gallery, unseen, people):
    gallery.relabel([1, 2, 3], camera="gate")
    page = visit(gallery, "search")
    verdict, message, camera = page.locator(".verdict"), page.locator("#message"), page.locator("[name=camera]")
    page.set_input_files(".drop input", unseen / "person_0101/cam_1/0.png")
    expect(verdict).to_contain_text("Known person_0101")
    camera.press("End")
    expect(verdict).to_contain_text("Unsure")
    expect(camera).to_be_focused()
    with page.expect_request("**/api/search?*query_camera=yard*"):
        page.fill("[name=query_camera]", "yard")

    page.fill("[name=time]", "")
    for answer, said, stored in (("Cancel", "The stored labels stay", "person_0101"), ("Change them", "Ada", "Ada")):
        press(page, "File under a name…")
        type_name(page, "Ada")
        press(page.get_by_role("dialog", name="The gallery has 1 picture already"), answer)
        expect(message).to_contain_text(said)
        expect(page.locator(".query")).to_contain_text("Filed." if stored == "Ada" else "stores nothing")
        assert gallery.entries([4])[0].identity == stored
    assert gallery.entries([4])[0].camera == "yard"

    page.set_input_files(".drop input", people / "person_0001/cam_2/0.png")
    expect(camera).to_have_value("")
    for typed in ("1430", "14.05"):
        page.fill("[name=time]", typed)
        page.locator(".results .tile").get_by_text("This is them").nth(len(typed)).click()
        expect(message).to_contain_text(f'"{typed}" has no date')
    page.fill("[name=time]", "")
    page.locator(".results .tile").get_by_text("This is them").first.click()
    expect(message).to_contain_text("Added 1 picture")
    assert gallery.entries()[-1].time == ""
