// Showing stored pictures, and selecting some.

import { fill, h, icon, joined, nameLabel, plural } from "./dom.js";
import { button, dialog } from "./feedback.js";
import { crop, thumbnail } from "./http.js";
import { fullTime } from "./times.js";

const BLANK = "data:image/gif;base64,R0lGODlhAQABAAAAACH5BAEKAAEALAAAAAABAAEAAAICTAEAOw==";

/** A picture at its own shape, over a blurred copy that fills the frame. One that is stored as a vector only is blank. */
export function framed(source, alt = "") {
  const onerror = ({ target }) => (target.src = BLANK);
  return h("span.frame", [".backdrop", ""].map((classes) => h(`img${classes}`, { loading: "lazy", src: source, alt: classes ? "" : alt, onerror, draggable: false })));
}

export const whereAndWhen = ({ camera, time }) => joined(camera, fullTime(time)) || "No camera or time";
export const chip = (text, kind = "") => h(`span.chip${kind && `.${kind}`}`, text);

export function showPicture(entry) {
  const decided = { person: "A person", model: "The model" }[entry.decided_by];
  const facts = { Individual: entry.identity, "Decided by": decided, Camera: entry.camera, Time: entry.time, Track: entry.track, File: entry.path };
  return dialog(`Picture ${entry.id}`, (close) => [
    h("div.large", framed(crop(entry.id))),
    h("dl", Object.entries(facts).map(([term, value]) => value && [h("dt", term), h("dd", value)])),
    h("div.buttons", h("a.button", { href: `#/search/${entry.id}`, onclick: () => close() }, icon("search"), "Find similar")),
  ]);
}

export const miniature = (name, id) => [framed(thumbnail(id)), nameLabel(name)];

/** Tiles that can be ticked, and a bar of what can be done with the ticked ones. Shift extends a selection. */
export class Selection {
  #boxes = new Map(); // by item, in the order shown
  #last = null;
  bar = h("div.selection", { role: "toolbar", ariaLabel: "Selection", hidden: true });

  /** `actions(items)` gives the bar's buttons. */
  constructor(noun, actions) {
    Object.assign(this, { noun, actions });
  }

  get items() {
    return [...this.#boxes].filter(([, box]) => box.checked).map(([item]) => item);
  }

  /** Let `tile` be ticked. Once any is, a click anywhere on a tile ticks it. */
  add(tile, item, label) {
    const box = h("input.select", { type: "checkbox", ariaLabel: `Select ${label}` });
    this.#boxes.set(item, box);
    tile.prepend(box);
    tile.addEventListener("click", (event) => {
      if (event.target !== box) {
        if (this.bar.hidden) return;
        event.preventDefault();
        event.stopPropagation();
        box.checked = !box.checked;
      }
      const boxes = [...this.#boxes.values()];
      const [first, last] = [boxes.indexOf(event.shiftKey && this.#last ? this.#last : box), boxes.indexOf(box)].sort((a, b) => a - b);
      for (const other of boxes.slice(first, last + 1)) other.checked = box.checked;
      this.#last = box;
      this.#update();
    }, { capture: true });
    return tile;
  }

  setAll(checked) {
    for (const box of this.#boxes.values()) box.checked = checked;
    this.#update();
  }

  onKey = (event) => event.key === "Escape" && this.setAll(false);

  #update() {
    const { items } = this;
    this.bar.hidden = !items.length;
    fill(this.bar,
      button(icon("close"), () => this.setAll(false), ".icon", { ariaLabel: "Clear the selection" }),
      h("b", plural(items.length, this.noun)),
      items.length < this.#boxes.size && button("Select all shown", () => this.setAll(true), ".plain"),
      h("div.tools", this.actions(items)));
  }
}
