"""The individuals and their pictures, in a real browser."""

import re

from playwright.sync_api import expect
from web.browsing import delayed, press, tab, tabs_to, type_name

from crossview.data.names import made_up_name


def test_correcting_on_a_phone(visit, gallery):
    gallery.rename("person_0100", "Élodie")
    gallery.rename("person_0119", "Иван")
    gallery.relabel([58], time="2026-03-05 09:30")
    gallery.relabel([59], time="2026-03-01 14:00")
    page = visit(gallery, width=360, height=640)
    title, message, tiles = page.locator("h1"), page.locator("#message"), page.locator(".tile")
    for text, found in (("elodie", ["Élodie"]), ("иван", ["Иван"]), ("nobody", [])):
        page.fill(".find input", text)
        expect(page.locator(".tile .name")).to_have_text(found)
    expect(page.locator(".notice")).to_contain_text("No such name")
    page.fill(".find input", "")
    expect(tiles).to_have_count(20)
    # The browser is kept busy, so that the timer which notes a scroll falls due just as the address changes.
    page.get_by_text("Иван").evaluate("""name => {
        name.scrollIntoView();
        dispatchEvent(new Event("scroll"));
        for (const start = Date.now(); Date.now() < start + 150; );
        name.click();
    }""")
    expect(page.locator(".days h2")).to_have_text(["Sun, Mar 1, 2026", "Thu, Mar 5, 2026", "Without a time"])
    expect(page.locator(".timeline .mark")).to_have_count(2)
    assert page.evaluate("[scrollY, document.documentElement.scrollWidth]") == [0, 360]
    page.go_back()
    expect(page.get_by_text("Иван")).to_be_in_viewport()
    expect(title).to_have_text("Individuals")
    page.go_forward()
    expect(title).to_have_text("Иван")
    page.reload()

    page.get_by_label("Select picture 58").click()  # the one in the address
    press(page, "Move to…")
    suggestions = page.locator(".suggestions button")
    expect(suggestions).to_have_count(6)
    with delayed(page, "**/api/identities?containing*"):
        page.fill("dialog input", "élo")
        suggestions.last.click(force=True)  # it is about to give way to another name, so it cannot be chosen
    expect(suggestions).to_have_count(1)
    suggestions.filter(has_text="Élodie").click()
    expect(tiles).to_have_count(2)
    expect(message).to_be_in_viewport(ratio=1)
    expect(title).to_have_text("Иван")
    assert gallery.entries([58])[0].identity == "Élodie"

    press(page, "Rename or merge")
    expect(page.locator("dialog input")).to_have_value("Иван")
    type_name(page, "person_0101")
    press(page, "Yes, the same")
    expect(message).to_contain_text(re.compile("Merged 'Иван'.* into 'person_0101'"))
    expect(tiles).to_have_count(5)
    press(message, "Undo")
    expect(title).to_have_text("Иван")

    page.get_by_label("Select picture 59").click()
    page.get_by_label("Select picture 60").click()
    press(page.locator(".selection"), "Erase")
    press(page.locator("dialog"), "Erase")
    expect(title).to_have_text("Individuals")
    assert len(gallery) == 58

    page.route("**/api/**", lambda route: route.abort())
    tab(page, "History")
    expect(page.locator("main")).to_contain_text("The gallery's server does not answer")


def test_selecting_covers_only_what_is_shown_and_merging_names_asks_first(visit, gallery):
    gallery.rename("person_0100", "Atom")
    gallery.rename("person_0119", "Tom")
    page = visit(gallery)
    names, bar = page.locator(".tile .name"), page.locator(".selection")
    expect(names).to_have_count(20)
    page.fill(".find input", "tom")
    expect(names).to_have_text(["Atom", "Tom"])
    page.get_by_label("Select Atom").click()
    press(bar, "Select all shown")
    expect(bar).to_contain_text("2 individuals")
    page.keyboard.press("Escape")
    page.get_by_label("Select Atom").click()
    page.get_by_label("Select Tom").click(modifiers=["Shift"])
    expect(bar).to_contain_text("2 individuals")
    assert tabs_to(page, "Merge") == 2
    page.keyboard.press("Enter")
    page.locator(".suggestions button").last.click()
    asking = page.get_by_role("dialog", name="Merge 2 named individuals?")
    expect(asking).to_be_visible()
    assert gallery.info()["identities"] == 20
    press(asking, "Merge")
    expect(names).to_have_text(["Tom"])
    assert (gallery.info()["identities"], len(gallery.images("Tom")), tabs_to(page, "Undo")) == (19, 6, 1)
    page.keyboard.press("Control+z")
    expect(names).to_have_text(["Atom", "Tom"])

    names.last.click()
    gallery.remove("Tom")
    page.go_back()
    expect(page.locator(".find input")).to_have_value("")
    assert "tom" not in page.evaluate("JSON.stringify([history.state, location.href, sessionStorage, localStorage])")


def test_a_stale_tab_changes_nothing_and_no_twin_is_made(visit, gallery):
    gallery.rename("person_0101", "Carla Díaz")
    gallery.relabel([7, 8, 9], made_up := made_up_name("individual_009", b""))
    page = visit(gallery, "individual/1")
    page.get_by_label("Select picture 2").click()
    gallery.rename("person_0100", "Ada")
    before = gallery.entries()
    press(page, "Split off")
    expect(page.locator("#message")).to_contain_text("Nothing was changed")
    expect(page.locator("h1")).to_have_text("Ada")
    assert gallery.entries() == before

    for image, typed, meant in ((2, "Carla Diaz", "Carla Díaz"), (3, f"No. 009 {made_up[-10:-6]}", made_up)):
        page.get_by_label(f"Select picture {image}").click()
        press(page, "Move to…")
        type_name(page, typed)
        press(page, "Yes, the same")
        expect(page.locator(".days .tile")).to_have_count(4 - image)
        assert gallery.entries([image])[0].identity == meant


def test_erasing_offers_the_unsure_pictures_of_that_individual(visit, gallery):
    with gallery.changing("relabel") as change:
        change.relabel(range(2, 61), "", waiting=True)
    page = visit(gallery, "individual/1")
    press(page, "Erase")
    expect(page.locator("dialog .maybe .tile")).to_have_count(59)
    page.get_by_label("Also erase picture 3", exact=True).click()
    press(page.locator("dialog"), "Erase")
    expect(page.locator("#message")).to_contain_text("Erased 2 pictures")
    assert [entry.id for entry in gallery.entries()[:2]] == [2, 4]


def test_correcting_a_side(visit, gallery):
    page = visit(gallery)
    page.get_by_text("person_0100").click()
    page.get_by_label("Select picture 2").click()
    press(page, "Camera, time, side…")
    press(page, "Fill in all unknown sides")
    expect(page.locator("dialog .problem")).to_contain_text("First set the side")
    page.select_option("[name=side]", "left")
    press(page, "Save")
    expect(page.locator(".tile", has_text="left")).to_have_count(1)
    assert gallery.entries([2])[0].side == "left"
