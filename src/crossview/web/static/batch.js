// Identifying a batch of pictures, and filing it.

import { drawBox, needsBox } from "./boxes.js";
import { field, fill, h, heading, icon, joined, nameLabel, plural, tick, waiting } from "./dom.js";
import { announce, button, complain, newestChange, say } from "./feedback.js";
import { call, gallery, post, thumbnail } from "./http.js";
import { failure, follow } from "./jobs.js";
import { currentPlace, go, individualAddress, redraw } from "./navigation.js";
import { chip, framed } from "./pictures.js";
import { fileTime } from "./times.js";
import { bytesOf, dropZone, form, inspect, megabytes } from "./uploads.js";
import { VERDICTS } from "./verdict.js";

const [SIDE, SHOWN, GROUPS] = [160, 24, 100];
const HINTS = { unsure: "These wait for your review.", new: "Grouped into individuals that the gallery does not have.", known: "Each beside the gallery's nearest picture." };

/** `work` is the element that shows work under way. `rows` has the result for each of the `sent` uploads. */
const emptyBatch = () => ({ uploads: [], problems: [], camera: "", usesFileTimes: true, work: null, sent: [], rows: null, isFiled: false });
let batch = emptyBatch();
addEventListener("erased", () => (batch = emptyBatch()));
addEventListener("undone", () => Object.assign(batch, { rows: null, isFiled: false }));

const update = () => currentPlace().view === "add" && redraw();

async function working(element, action) {
  const own = Object.assign(batch, { work: element });
  go("#/add");
  try {
    await action(own);
  } catch (error) {
    complain(error);
  }
  own.work = null;
  update();
}

export async function addToBatch(files) {
  if (batch.work) throw new Error("The last batch is still being worked on. Add these after it.");
  if (batch.isFiled) batch = emptyBatch();
  const [uploads, { batch_files, batch_bytes }] = [files.map((file) => ({ file })), gallery.limits];
  if (batch.uploads.length + files.length > batch_files || bytesOf([...batch.uploads, ...uploads]) > batch_bytes) {
    throw new Error(`A batch is up to ${plural(batch_files, "picture")} and ${megabytes(batch_bytes)}. Add these in parts.`);
  }
  const bar = h("progress", { max: files.length, value: 0, ariaLabel: "Reading" });
  await working(h("div.meter", h("b", `Reading ${plural(files.length, "file")}…`), bar), async (own) => {
    await inspect(uploads, SIDE, (done) => (bar.value = done));
    own.problems.push(...uploads.map(({ preview }) => preview.problem).filter(Boolean));
    own.uploads.push(...uploads.filter(({ preview }) => !preview.problem));
    own.rows = null;
  });
}

function identify(enrol) {
  const place = h("div", waiting("Sending…"));
  return working(place, async (own) => {
    const sent = own.uploads.filter((upload) => !needsBox(upload));
    const before = await newestChange();
    const timeOf = ({ file }) => (own.usesFileTimes ? fileTime(file) : "");
    const { element, finished } = follow(await post("identify", form(sent, { enrol, camera: own.camera }, timeOf)));
    fill(place, element);
    const job = await finished;
    await call("DELETE", `jobs/${job.id}`).catch(() => {}); // the server need not keep the names
    if (job.state !== "done") throw new Error(failure(job));
    Object.assign(own, { sent, rows: job.result, isFiled: enrol });
    if (!enrol) return say("Identified. Nothing has been stored yet.");
    const hasChanged = (await newestChange())?.id !== before?.id;
    await announce(hasChanged, hasChanged ? undefined : "These pictures were in the gallery already.");
  });
}

const strip = (uploads, tile, ...before) =>
  h("div.strip.small", before, uploads.slice(0, SHOWN).map(tile), uploads.length > SHOWN && h("span.more", `+${(uploads.length - SHOWN).toLocaleString()}`));
const plainTile = ({ preview, file }) => h("div.tile", { title: file.name }, framed(preview.picture, file.name));

function frames() {
  const whole = batch.uploads.filter(needsBox);
  function changed() {
    batch.rows = null;
    redraw();
  }
  async function box(frame) {
    const drawn = await drawBox(frame);
    if (!drawn) return;
    batch.uploads.push(drawn);
    frame.boxes = (frame.boxes ?? 0) + 1;
    if (drawn.isWhole) batch.uploads = batch.uploads.filter((upload) => upload !== frame);
    changed();
  }
  function useWhole() {
    for (const frame of whole) frame.isWhole = !frame.boxes;
    changed();
  }
  const tile = (frame) =>
    h("div.tile", button([framed(frame.preview.picture), h("span.link", icon("box"), frame.boxes ? `${frame.boxes} drawn. Add another` : "Draw a box")], () => box(frame), ".bare", { title: frame.file.name }));
  return whole.length > 0 && h("section.card.frames",
    h("h2", plural(whole.length, "whole scene")),
    h("p.quiet", "Draw a box around each individual. Only the boxes are used."),
    h("div.strip", whole.map(tile)),
    whole.some(({ boxes }) => !boxes) && button("They each show only one: use all of them", useWhole));
}

function startAgain() {
  batch = emptyBatch();
  redraw();
}

function preparation() {
  const ready = batch.uploads.filter((upload) => !needsBox(upload));
  const undated = ready.filter(({ preview }) => !preview.time).length;
  return ready.length > 0 && h("section.card.stack",
    h("h2", `${plural(ready.length, "picture")} ready`),
    !batch.rows && strip(ready, plainTile),
    h("div.row", field("Camera that took them (optional)", h("input", { name: "camera", value: batch.camera, oninput: ({ target }) => (batch.camera = target.value) }))),
    undated > 0 && tick(`Use the file's date for the ${plural(undated, "picture")} without a time`, { checked: batch.usesFileTimes, onchange: ({ target }) => (batch.usesFileTimes = target.checked) }),
    h("div.row", button("Identify and file", () => identify(true), ".primary"), button("Identify only", () => identify(false)),
      button("Start again", startAgain, ".plain")));
}

function results() {
  const rows = batch.rows.map((row, index) => ({ ...row, ...batch.sent[index] }));
  const byVerdict = Map.groupBy(rows, (row) => row.verdict);
  function group([name, members]) {
    const [{ verdict, identity, id, candidate_id, reason }] = members;
    const stored = verdict !== "new" && candidate_id && h("div.tile.stored", framed(thumbnail(candidate_id), "In the gallery"), chip("Gallery"));
    const label = identity && (candidate_id ?? id) ? h("a", { href: individualAddress(name, verdict === "new" ? id : candidate_id ?? id) }, nameLabel(name)) : nameLabel(name);
    return h("div.card.group", { title: reason }, h("div.row", verdict === "unsure" && name && h("span.quiet", "Perhaps"), label), strip(members, plainTile, stored));
  }
  function section(verdict) {
    const groups = [...Map.groupBy(byVerdict.get(verdict), (row) => row.group || row.identity || row.candidate)];
    const hint = verdict === "unsure" && !batch.isFiled ? "Once filed, these wait for your review." : HINTS[verdict];
    return h("section", h("h2", chip(VERDICTS[verdict], verdict), " ", plural(byVerdict.get(verdict).length, "picture")), h("p.quiet", hint),
      h("div.groups", groups.slice(0, GROUPS).map(group)), groups.length > GROUPS && h("p.quiet", `And ${plural(groups.length - GROUPS, "more group")}.`));
  }
  const verdicts = Object.keys(HINTS).filter((verdict) => byVerdict.has(verdict));
  const counts = joined(...verdicts.map((verdict) => `${byVerdict.get(verdict).length.toLocaleString()} ${verdict}`));
  const leftOut = batch.uploads.filter((upload) => needsBox(upload) && !upload.boxes).length;
  const summary = [`Filed: ${counts}.`, leftOut && `Left out ${plural(leftOut, "whole scene")} without a box.`, "Review them next."];
  return [batch.isFiled && h("a.banner", { href: "#/review" }, icon("check"), summary.filter(Boolean).join(" ")), verdicts.map(section)];
}

export async function add() {
  const { problems, work, rows, isFiled, uploads } = batch;
  const zone = dropZone("Drop pictures or a folder, or choose some", "Known individuals are filed, new ones are grouped, and doubts wait for your review.", addToBatch);
  const unreadable = problems.length > 0 &&
    h("details.card.problem", { open: problems.length < 4 }, h("summary", `Left out: ${plural(problems.length, "file")}`), problems.slice(0, GROUPS).map((problem) => h("p", problem)));
  return {
    title: "Add pictures",
    content: [
      heading("Add pictures", "Identify a batch, and file it."),
      work ? h("section.card", work) : [h(uploads.length ? "div.compact" : "div", zone), !isFiled && [unreadable, frames(), preparation()], rows && results()],
    ],
  };
}
