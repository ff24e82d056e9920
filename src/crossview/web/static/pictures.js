// Showing stored pictures.

import { h, icon, joined, nameLabel } from "./dom.js";
import { dialog } from "./feedback.js";
import { crop, thumbnail } from "./http.js";
import { fullTime } from "./times.js";

const BLANK = "data:image/gif;base64,R0lGODlhAQABAAAAACH5BAEKAAEALAAAAAABAAEAAAICTAEAOw==";

/** A picture at its own shape, over a blurred copy that fills the frame. One that is stored as a vector only is blank. */
export function framed(source, alt = "") {
  const onerror = ({ target }) => (target.src = BLANK);
  return h("span.frame", [".backdrop", ""].map((classes) => h(`img${classes}`, { loading: "lazy", src: source, alt: classes ? "" : alt, onerror, draggable: false })));
}

export const whereAndWhen = ({ camera, time, side }) => joined(camera, fullTime(time), side && `${side} side`) || "No camera or time";
export const chip = (text, kind = "") => h(`span.chip${kind && `.${kind}`}`, text);

export function showPicture(entry) {
  const decided = { person: "A person", model: "The model" }[entry.decided_by];
  const facts = { Individual: entry.identity, "Decided by": decided, Camera: entry.camera, Time: entry.time, Side: entry.side + (entry.side_guessed ? " (a guess)" : ""), Track: entry.track, File: entry.path };
  return dialog(`Picture ${entry.id}`, (close) => [
    h("div.large", framed(crop(entry.id))),
    h("dl", Object.entries(facts).map(([term, value]) => value && [h("dt", term), h("dd", value)])),
    h("div.buttons", h("a.button", { href: `#/search/${entry.id}`, onclick: () => close() }, icon("search"), "Find similar")),
  ]);
}

export const miniature = (name, id) => [framed(thumbnail(id)), nameLabel(name)];
