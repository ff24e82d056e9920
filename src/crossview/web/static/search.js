// Searching with uploads or a stored picture, and filing the uploads.

import { drawBox, needsBox } from "./boxes.js";
import { field, fill, h, heading, icon, nameLabel, plural, select, tick, waiting } from "./dom.js";
import { announce, button, newestChange, say } from "./feedback.js";
import { crop, gallery, get, post } from "./http.js";
import { askName } from "./naming.js";
import { go, redraw } from "./navigation.js";
import { framed } from "./pictures.js";
import { fileTime } from "./times.js";
import { bytesOf, dropZone, form, inspect, megabytes } from "./uploads.js";
import { hitTile, verdict } from "./verdict.js";

const [SHOWN, SIDE] = [11, 256];

/** The uploads with their labels, kept while other views are shown; and their answer, by the filters that gave it. */
let asked = null;
addEventListener("erased", () => (asked = null));
addEventListener("undone", () => asked && (asked.filed = false));

const filtersInAddress = () => location.hash.match(/^#\/search[^?]*(\?.*)/)?.[1] ?? "";

export async function searchWith(files) {
  const { limits } = gallery;
  const uploads = files.map((file) => ({ file }));
  if (files.length > limits.files || bytesOf(uploads) > limits.bytes) {
    throw new Error(`A search takes up to ${limits.files} pictures and ${megabytes(limits.bytes)}. For a batch, use Add.`);
  }
  say("Reading…");
  await inspect(uploads, SIDE);
  const problems = uploads.map(({ preview }) => preview.problem).filter(Boolean);
  say(problems.join("\n"), { error: true });
  const readable = uploads.filter(({ preview }) => !preview.problem);
  if (!readable.length) return;
  asked = { uploads: readable, camera: "", time: readable.length === 1 ? readable[0].preview.time || fileTime(readable[0].file) : "" };
  go(`#/search${filtersInAddress()}`);
  if (readable.length === 1 && needsBox(readable[0])) await box(0);
}

async function box(index) {
  const boxed = await drawBox(asked.uploads[index]);
  if (!boxed) return;
  asked = { ...asked, uploads: asked.uploads.with(index, boxed), answered: null, filed: false };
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

async function file(identity) {
  const { uploads, camera, time } = asked;
  const done = await post("images", form(uploads, { identity, camera, time, decided_by: "person" }, ({ file }) => fileTime(file)));
  asked.filed = true;
  const already = done.already_there ? `${plural(done.already_there, "picture")} had been added before.` : "";
  const text = [done.added && `Added ${plural(done.added, "picture")} to ${identity}.`, already, ...done.notes].filter(Boolean).join(" ");
  await announce(done.added > 0, text);
  redraw();
}

function queryPanel() {
  const { uploads, filed } = asked;
  const label = (name, properties) => h("input", { name, value: asked[name], oninput: ({ target }) => (asked[name] = target.value), ...properties });
  const canFile = !filed && !uploads.some(needsBox);
  const shown = uploads.map((upload, index) => [upload, index]).filter(([upload, index]) => index < SHOWN || needsBox(upload));
  return h("section.card.query",
    h("div.strip", shown.map(([upload, index]) =>
      h("div.tile", button([framed(upload.preview.picture), h("span.link", icon("box"), "Draw a box")], () => box(index), ".bare", { title: upload.file.name })))),
    h("div.stack",
      h("b", uploads.length > 1 ? `${plural(uploads.length, "picture")}, pooled as one individual` : uploads[0].file.name),
      h("span.quiet", shown.length < uploads.length && `${uploads.length - shown.length} of them are not shown. `, filed ? "Filed." : "Not stored until you file it."),
      canFile && h("div.row", field("Taken by camera", label("camera")), field("Taken at", label("time", { placeholder: "Each picture's own time" }))),
      canFile && h("div.row", button("File under a name…", () => askName({ title: "Who is this?", verb: "Add", use: file })))));
}

/** The verdict goes to `place`, above the filters, and the pictures below them. */
async function showAnswer([place, pictures], request, onFile) {
  fill(place, waiting("Searching…"));
  try {
    const answer = await request;
    fill(place, await verdict(answer, onFile));
    fill(pictures, h("h2", "Nearest pictures"), h("div.grid.results", answer.results.map((hit) => hitTile(hit, onFile))));
  } catch (error) {
    fill(place, h("p.problem.card", { role: "alert" }, error.message));
  }
}

export async function search({ id, query }) {
  const places = [h("div.answer"), h("div.answer")];
  let panel = null;
  if (id) {
    const entry = await get(`images/${id}`).catch(() => null);
    if (!entry) return { instead: "#/search" };
    panel = h("section.card.query", h("div.tile", framed(crop(id))), h("div.stack", h("b", `Picture ${id}`), nameLabel(entry.identity)));
    showAnswer(places, get(`images/${id}/similar`, query));
  } else if (asked) {
    const key = JSON.stringify([query, gallery, await newestChange()]); // any change may outdate the answer
    panel = queryPanel();
    if (asked.uploads.some(needsBox)) {
      fill(places[0], h("p.banner", icon("box"), "This looks like a whole scene. Draw a box around one individual to search."));
    } else {
      if (asked.answered !== key) {
        const own = Object.assign(asked, { answered: key, answer: post("search", form(asked.uploads), { ...query, query_camera: asked.camera }) });
        own.answer.catch(() => (own.answered = null));
      }
      showAnswer(places, asked.answer, !asked.filed && file);
    }
  }
  const zone = dropZone("Drop, paste or choose a picture", "Several pictures of one individual are pooled into one search.", searchWith);
  return {
    title: "Search",
    content: [heading("Search", "Who is this, and where else were they seen?"), h(panel ? "div.asking.compact" : "div.asking", panel, zone), places[0], filterForm(id, query), places[1]],
  };
}
