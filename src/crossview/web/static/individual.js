// One individual's timeline and pictures, or the pictures that have no name.

import { field, fill, h, icon, isMadeUp, joined, nameLabel, plural, select, shownName } from "./dom.js";
import { erase } from "./erasing.js";
import { announce, button, dialog, showIn } from "./feedback.js";
import { crop, edit, get, unlessGone } from "./http.js";
import { askName } from "./naming.js";
import { individualAddress, redraw, remember } from "./navigation.js";
import { chip, framed, showPicture } from "./pictures.js";
import { Selection } from "./selection.js";
import { timeline } from "./timeline.js";
import { checkedTime, clock, isDate, longDay, seconds } from "./times.js";

const [PAGE, REQUEST] = [240, 5000];
const kind = ({ time }) => (isDate(time) ? 0 : time ? 1 : 2);
const section = (entry) => [isDate(entry.time) && longDay(entry.time), "In videos", "Without a time"][kind(entry)];

async function allPictures(identity) {
  const entries = [];
  for (let offset = 0; entries.length === offset; offset += REQUEST) entries.push(...(await get("images", { identity, offset, limit: REQUEST })));
  return entries.sort((a, b) => kind(a) - kind(b) || seconds(a.time) - seconds(b.time) || a.id - b.id);
}

function editLabels(ids) {
  return dialog(`Camera, time and side of ${plural(ids.length, "picture")}`, (close) => {
    const problem = h("p.problem", { role: "alert" });
    const save = async ({ camera, time, side }) => edit("PATCH", "images", { ids, camera: camera.value.trim() || null, time: checkedTime(time.value) || null, side: side.value || null });
    const fillSides = () => edit("POST", "fill-sides").then(close, showIn(problem));
    function onsubmit(event) {
      event.preventDefault();
      save(event.target.elements).then(close, showIn(problem));
    }
    return h("form.stack", { onsubmit },
      field("Camera", h("input", { name: "camera", placeholder: "Unchanged" })),
      field("Time", h("input", { name: "time", placeholder: "Unchanged, or like 2026-03-01 14:05" })),
      field("Side", select("side", [["", "Unchanged"], ["left", "Left"], ["right", "Right"], ["other", "Other"], ["unknown", "Unknown"]], "")),
      problem, h("div.buttons", button("Fill in all unknown sides", fillSides, "", { title: "Learn from the sides that are set, in the whole gallery" }), h("button.primary", "Save")));
  });
}

/** What can be done with the `chosen` of an individual's `entries`. */
function pictureActions(name, entries, chosen) {
  const ids = chosen.map(({ id }) => id);
  const staying = entries.find((entry) => !chosen.includes(entry));
  const isUnusable = chosen.every(({ unusable }) => unusable);

  function stayWithTheRest() {
    if (staying) remember({}, individualAddress(name, staying.id));
    redraw();
  }
  async function changed(result) {
    if (!result) return;
    await announce(result.change);
    stayWithTheRest();
  }
  const relabel = (labels) => edit("PATCH", "images", { ids, ...labels });
  const move = () => askName({ title: `Move ${plural(ids.length, "picture")} to…`, verb: "Move", own: [name], use: (identity) => relabel({ identity }) });
  return [
    button("Move to…", async () => changed((await move())?.result), ".primary"),
    name && staying && button("Split off", async () => changed(await edit("POST", "split", { ids })), "", { title: "Make these a new individual" }),
    name && chosen.some((entry) => entry.decided_by === "model") && button("Confirm", async () => changed(await relabel({ identity: name }))),
    button("Camera, time, side…", async () => changed(await editLabels(ids))),
    button(isUnusable ? "Usable" : "Unusable", async () => changed(await relabel({ unusable: !isUnusable }))),
    button("Erase", async () => (await erase({ ids })) && stayWithTheRest(), ".danger"),
  ];
}

function profile(name, entries) {
  async function rename() {
    const use = (renamed) => edit("PATCH", "identities", { old: name, new: renamed });
    const done = await askName({ title: "Rename, or merge with another", verb: "Save", own: [name], renames: true, value: shownName(name), use });
    if (!done) return;
    await announce(done.result.change);
    redraw();
  }
  const cover = entries.find(({ unusable }) => !unusable) ?? entries[0];
  const guesses = entries.filter((entry) => entry.decided_by === "model").length;
  const cameras = new Set(entries.map(({ camera }) => camera).filter(Boolean)).size;
  return h("header.heading.profile",
    name && framed(crop(cover.id)),
    h("div", h("h1", nameLabel(name)),
      h("p.quiet", joined(plural(entries.length, "picture"), cameras && plural(cameras, "camera"), guesses && `${guesses.toLocaleString()} filed by the model`))),
    h("div.tools", name
      ? [
          button([icon("edit"), isMadeUp(name) ? "Name or merge" : "Rename or merge"], rename),
          button([icon("erase"), "Erase"], async () => (await erase({ identity: name })) && redraw(), ".danger"),
        ]
      : h("a.button.primary", { href: "#/review" }, "Review them")));
}

export async function individual({ id }) {
  const anchor = id ? await get(`images/${id}`).catch(unlessGone) : { identity: "" };
  const entries = anchor ? await allPictures(anchor.identity) : [];
  if (!entries.length) return { instead: "#/individuals" };
  const name = anchor.identity;
  const [days, below, tiles, grids] = [h("div.days"), h("div.below"), [], new Map()];
  const selection = new Selection(days, "picture", (chosen) => pictureActions(name, entries, chosen));

  function showUpTo(count) {
    for (const entry of entries.slice(tiles.length, count)) {
      const title = section(entry);
      if (!grids.has(title)) days.append(h("section", h("h2", title), grids.set(title, h("div.strip")).get(title)));
      const mark = entry.unusable ? chip("Unusable") : entry.decided_by === "model" && chip("Guess", "unsure");
      const caption = [h("span.name", entry.camera), h("span.quiet", joined(clock(entry.time), entry.side + (entry.side_guessed ? "?" : "")))];
      const open = button([framed(crop(entry.id), `Picture ${entry.id}`), caption, mark], () => showPicture(entry), ".bare");
      tiles.push(selection.add(h(entry.unusable ? "div.tile.unusable" : "div.tile", open), entry, `picture ${entry.id}`));
      grids.get(title).append(tiles.at(-1));
    }
    fill(below, tiles.length < entries.length && button("Show more", () => showUpTo(tiles.length + PAGE)));
    selection.update();
    if (count > PAGE) remember({ shown: count });
  }

  function reveal(entry) {
    showUpTo(entries.indexOf(entry) + 1);
    tiles[entries.indexOf(entry)].querySelector("button").focus({ focusVisible: true });
  }

  showUpTo(history.state?.shown ?? PAGE);
  // The title goes into the browser's history, so it has no name either.
  return { title: "Individual", onKey: selection.onKey, content: [profile(name, entries), timeline(entries, reveal), days, below] };
}
