// Searching with uploads or a stored picture, and filing the uploads.

import { addToBatch } from "./batch.js";
import { drawBox, needsBox } from "./boxes.js";
import { field, fill, h, heading, icon, nameLabel, plural, select, shownName, tick, waiting } from "./dom.js";
import { announce, button, confirm, say } from "./feedback.js";
import { crop, edit, gallery, get, post, standing, unlessGone } from "./http.js";
import { markedPair } from "./marks.js";
import { askName } from "./naming.js";
import { go, redraw } from "./navigation.js";
import { framed, miniature, whereAndWhen } from "./pictures.js";
import { checkedTime, fileTime } from "./times.js";
import { bytesOf, dropZone, fileTimeOf, fileTimesTick, form, inspect, isVideo, megabytes, named } from "./uploads.js";
import { hitTile, verdict } from "./verdict.js";
import { visitList } from "./visits.js";

const SHOWN = 11;
const SIDE = 256;
const TYPING_PAUSE_MS = 400;

/** The uploads with their labels, kept while other views are shown; and their answer, by the filters that gave it. */
let asked = null;
addEventListener("erased", () => (asked = null));

export async function searchWith(files) {
  if (files.some(isVideo)) return addToBatch(files);
  const { limits } = gallery;
  const uploads = named(files);
  if (files.length > limits.files || bytesOf(uploads) > limits.bytes) {
    throw new Error(`A search takes up to ${limits.files} pictures and ${megabytes(limits.bytes)}. For a batch, use Add.`);
  }
  say("Reading…");
  await inspect(uploads, SIDE);
  const problems = uploads.map(({ preview }) => preview.problem).filter(Boolean);
  say(problems.join("\n"), { error: true });
  const readable = uploads.filter(({ preview }) => !preview.problem);
  if (!readable.length) return;
  asked = { uploads: readable, camera: "", side: "", usesFileTimes: readable.length > 1, time: readable.length === 1 ? readable[0].preview.time || fileTime(readable[0].file) : "" };
  go("#/search"); // without the filters of the last search
  if (readable.length === 1 && needsBox(readable[0])) await box(0);
}

async function box(index) {
  const boxed = await drawBox(asked.uploads[index]);
  if (!boxed) return;
  asked = { ...asked, uploads: asked.uploads.with(index, boxed), answered: null, change: null };
  redraw();
}

/** Menus apply at once. Dates wait for Enter or the button, so that leaving their field never starts a search. */
function filterForm(id, query) {
  function apply(event) {
    event.preventDefault();
    if (event.type === "change" && event.target.type === "text") return;
    const chosen = [...new FormData(event.currentTarget)].filter(([, value]) => value.trim());
    go(`#/search${id ? `/${id}` : ""}?${new URLSearchParams(chosen)}`, { replace: true });
  }
  return h("form.filters", { onsubmit: apply, onchange: apply },
    field("Camera", select("camera", [["", "All"], ...Object.keys(gallery.cameras).map((name) => [name, name])], query.camera)),
    field("False alarms", select("false_alarm", [["0.01", "1%"], ["0.05", "5%"], ["0.2", "20%"]], query.false_alarm ?? "0.05")),
    field("From", h("input", { name: "since", value: query.since ?? "", placeholder: "2026-03-01 14:00" })),
    field("To", h("input", { name: "until", value: query.until ?? "", placeholder: "2026-03-02" })),
    tick("One picture each", { name: "by_identity", value: "true", checked: Boolean(query.by_identity) }),
    h("button", { name: "apply" }, "Apply"));
}

/** Pictures that the gallery had already keep their labels, unless the user agrees to change them. Resolves to that change. */
async function relabelStored({ conflicting: ids, revision }, labels) {
  const stored = await Promise.all(ids.map((id) => get(`images/${id}`)));
  const rows = stored.slice(0, SHOWN).map((entry) => h("div.namesake", miniature(entry.identity, entry.id), h("span.quiet", whereAndWhen(entry))));
  const wanted = h("p", "Change the labels to ", h("bdi", shownName(labels.identity)), (labels.camera || labels.time) && ` (${whereAndWhen({ camera: labels.camera, time: labels.time ?? "" })})`, "?");
  const isAgreed = await confirm(`The gallery has ${plural(ids.length, "picture")} already, with other labels`, [rows, wanted], "Change them");
  return isAgreed ? (await edit("PATCH", "images", { ids, ...labels }, revision)).change : null;
}

async function file(identity) {
  const own = asked;
  const [camera, time] = [own.camera.trim(), checkedTime(own.time)];
  const done = await edit("POST", "images", form(own.uploads, { identity, camera, time, side: own.side, decided_by: "person" }, fileTimeOf(own)));
  const relabelled = done.conflicting.length ? await relabelStored(done, { identity, camera: camera || null, time: time || null, side: own.side || null }) : null;
  own.change = relabelled ?? done.change;
  own.isKept = done.conflicting.length > 0 && !relabelled;
  const added = done.added > 0 && `Added ${plural(done.added, "picture")} to ${identity}.`;
  const already = done.already_there > 0 && `In the gallery already: ${plural(done.already_there, "picture")}.`;
  const outcome = own.isKept ? "The stored labels stay." : !own.change && "Nothing was changed.";
  await announce(own.change, relabelled || (own.change && !added && !outcome) ? undefined : [added, already, outcome].filter(Boolean).join(" "));
  redraw();
}

function queryPanel(isFiled, searchAgain) {
  const { uploads } = asked;
  let typing;
  function onCamera({ target }) {
    asked.camera = target.value;
    clearTimeout(typing);
    typing = setTimeout(searchAgain, TYPING_PAUSE_MS);
  }
  const side = select("side", [["", "Unknown"], ["left", "Left"], ["right", "Right"], ["other", "Other"]], asked.side);
  side.onchange = () => {
    asked.side = side.value;
    searchAgain();
  };
  const isOne = uploads.length === 1;
  const labels = h("div.row",
    field("Taken by camera", h("input", { name: "query_camera", value: asked.camera, oninput: onCamera })),
    field("Side", side),
    field("Taken at", h("input", { name: "time", value: asked.time, placeholder: isOne ? uploads[0].preview.time || "No time" : "Each picture's own time", oninput: ({ target }) => (asked.time = target.value) })));
  function fileUnderName() {
    checkedTime(asked.time);
    return askName({ title: "Who is this?", verb: "Add", use: file });
  }
  const shown = uploads.map((upload, index) => [upload, index]).filter(([upload, index]) => index < SHOWN || needsBox(upload));
  return h("section.card.query",
    h("div.strip", shown.map(([upload, index]) =>
      h("div.tile", button([framed(upload.preview.picture), h("span.link", icon("box"), "Draw a box")], () => box(index), ".bare", { title: upload.name })))),
    h("div.stack",
      h("b", isOne ? uploads[0].name : `${plural(uploads.length, "picture")}, pooled as one individual`),
      h("span.quiet", shown.length < uploads.length && `${uploads.length - shown.length} of them are not shown. `, isFiled ? "Filed." : "Searching stores nothing."),
      !isFiled && !uploads.some(needsBox) && [labels, !isOne && fileTimesTick(uploads, asked), h("div.row", button("File under a name…", fileUnderName))]));
}

/** The marks that the query shares with the first result. The query is the id of a stored picture, or an upload. */
async function sharedMarks(query, [best]) {
  if (!gallery.has_marks || !best) return null;
  const { picture, matches } = query.file
    ? await post(`images/${best.id}/marks`, form([query]))
    : { picture: crop(query), matches: await get(`images/${best.id}/marks/${query}`) };
  const { pictures, controls } = await markedPair([picture, crop(best.id)], matches);
  return [h("h2", "Marks shared with ", nameLabel(best.identity)), h("div.pair", pictures), controls];
}

/** The verdict goes to `place`, above the filters, and the pictures below them. Only the latest request is shown. */
async function showAnswer(places, request, onFile, query) {
  const [place, pictures] = places;
  const [marks, isStored] = [h("div.answer"), !query.file];
  places.request = request;
  fill(place, waiting("Searching…"));
  fill(pictures);
  const parts = await request
    .then(async (answer) => answer.verdict === "empty" ? [h("p.banner", answer.reason)] : [await verdict(answer, onFile, isStored), [marks, h("h2", "Nearest pictures"), h("div.grid.results", answer.results.map((hit) => hitTile(hit, onFile))), visitList(answer.visits)]])
    .catch((error) => [h("p.problem.card", { role: "alert" }, error.message)]);
  if (places.request === request) places.forEach((element, index) => fill(element, parts[index]));
  if (marks.isConnected) fill(marks, await sharedMarks(query, (await request).results).catch(() => h("p.quiet", "The marks could not be drawn.")));
}

/** The answer for the uploads. It is kept until the filters, the camera, the side or the gallery change. */
function answerTo(own, query) {
  const key = JSON.stringify([query, own.camera, own.side, gallery]);
  if (own.answered !== key) {
    Object.assign(own, { answered: key, answer: post("search", form(own.uploads), { ...query, query_camera: own.camera.trim(), side: own.side }) });
    own.answer.catch(() => (own.answered = null));
  }
  return own.answer;
}

export async function search({ id, query }) {
  const [places, own] = [[h("div.answer"), h("div.answer")], asked];
  let panel = null;
  if (id) {
    const entry = await get(`images/${id}`).catch(unlessGone);
    if (!entry) return { instead: "#/search" };
    panel = h("section.card.query", h("div.tile", framed(crop(id))), h("div.stack", h("b", `Picture ${id}`), nameLabel(entry.identity)));
    showAnswer(places, get(`images/${id}/similar`, query), null, id);
  } else if (own) {
    const isFiled = !own.isKept && Boolean(await standing(own.change));
    const show = () => showAnswer(places, answerTo(own, query), !isFiled && file, own.uploads[0]);
    panel = queryPanel(isFiled, show);
    if (own.uploads.some(needsBox)) fill(places[0], h("p.banner", icon("box"), "This looks like a whole scene. Draw a box around one individual to search."));
    else show();
  }
  const zone = dropZone("Drop, paste or choose a picture", "Several pictures of one individual are pooled into one search.", searchWith);
  return {
    title: "Search",
    content: [heading("Search", "Who is this, and where else were they seen?"), h(panel ? "div.asking.compact" : "div.asking", panel, zone), places[0], panel && filterForm(id, query), places[1]],
  };
}
