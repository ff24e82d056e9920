"""What a user does on the page."""

import threading
from contextlib import contextmanager

from playwright.sync_api import expect

from crossview.runtime.progress import task

TRANSFER = """([kind, files]) => {
    const data = new DataTransfer();
    for (const bytes of files) data.items.add(new File([new Uint8Array(bytes)], "picture.png", {type: "image/png"}));
    const Kind = kind === "drop" ? DragEvent : ClipboardEvent;
    document.body.dispatchEvent(new Kind(kind, {dataTransfer: data, clipboardData: data, bubbles: true}));
}"""


def press(scope, label):
    scope.get_by_role("button", name=label, exact=True).first.click()


def tab(page, label):
    page.locator("nav a", has_text=label).click()


def type_name(page, name):
    page.fill("dialog input", name)
    page.keyboard.press("Enter")


def transfer(page, kind, files):
    page.evaluate(TRANSFER, [kind, [list(file.read_bytes()) for file in files]])


def double_click(control):
    """Two clicks on one spot. The second waits until the first has had its effect, as on a quick machine."""
    page, box = control.page, control.bounding_box()
    page.mouse.move(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
    with page.expect_response("**/api/info*"):
        page.mouse.down()
        page.mouse.up()
    expect(page.locator("[aria-busy=true]")).to_have_count(0)
    page.wait_for_timeout(200)
    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)


def tabs_to(page, label):
    """How often Tab has to be pressed to reach a control."""
    for count in range(1, 10):
        page.keyboard.press("Tab")
        if page.evaluate("document.activeElement.textContent") == label:
            return count
    return None


@contextmanager
def delayed(page, pattern, **answer):
    """The block must cause one such request, which is sent on at its end, or given this `answer`."""
    held = []
    page.route(pattern, lambda route: held.append(route), times=1)
    yield
    while not held:
        page.wait_for_timeout(20)
    if answer:
        held[0].fulfill(**answer)
    else:
        held[0].continue_()


def hold(monkeypatch, gallery, method):
    """Make a method of the gallery wait at step 1 of 4, until the returned event is set."""
    released, original = threading.Event(), getattr(gallery, method)

    def when_released(*arguments, **options):
        with task("Working", 4) as advance:
            advance()
            released.wait(60)
        return original(*arguments, **options)

    monkeypatch.setattr(gallery, method, when_released)
    return released
