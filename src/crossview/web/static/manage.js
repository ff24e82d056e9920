// Training, exporting, changing the model, checking and erasing.

import { field, h, heading, icon, joined, plural, select, tick } from "./dom.js";
import { button, erase, handler, say } from "./feedback.js";
import { gallery, get, post } from "./http.js";
import { failure, follow, isActive } from "./jobs.js";
import { currentPlace, redraw } from "./navigation.js";

const OUTCOMES = {
  train: ({ switched, summary }) => [switched ? "The gallery has a new model." : "The model stays as it was.", summary],
  upgrade: ({ switched, images, caveat }) => [switched ? `Changed the model, for ${plural(images, "picture")}.` : "The gallery has that model already.", caveat],
  check: ({ images, problems, repaired }) => [problems.length ? "The gallery is damaged." : `All is sound: ${plural(images, "picture")}.`, ...repaired, ...problems],
};

/** The latest job: its `id`, its bar, and once it has ended its `outcome`. */
let latest = null;
addEventListener("erased", () => latest?.outcome && (latest = null));

function watch(job, isQuiet = false) {
  const own = (latest = { id: job.id, ...follow(job) });
  return own.finished.then((ended) => {
    own.outcome = ended.state === "done" ? OUTCOMES[ended.kind](ended.result).filter(Boolean) : [failure(ended)];
    own.hasFailed = ended.state === "failed" || ended.result?.problems?.length > 0;
    if (isQuiet) return;
    if (currentPlace().view === "manage") redraw();
    else say(own.outcome[0], { stays: true, error: own.hasFailed });
  });
}

/** Pick up a job that began before this page was loaded. */
export async function resumeJob() {
  const [job] = await get("jobs");
  if (!job || !OUTCOMES[job.kind] || job.id === latest?.id) return;
  if (isActive(job)) watch(job);
  else await watch(job, true);
}

async function start(kind, body) {
  watch(await post(kind, body));
  redraw();
}

/** A card whose `controls` give way to the bar while its job runs. */
function card(title, text, controls, kind) {
  const own = kind && latest?.kind === kind && latest;
  return h("section.card.stack", { ariaLabel: title }, h("h2", title), h("p.quiet", text),
    own && !own.outcome ? own.element : controls,
    own?.outcome && h(own.hasFailed ? "div.outcome.problem" : "div.outcome", { role: "status" }, h("b", own.outcome[0]), own.outcome.slice(1).map((line) => h("p", line))));
}

const submitting = (action, ...children) => h("form.stack", { onsubmit: handler(({ target }) => action(target.elements)) }, children);

function training() {
  const form = submitting(({ method, force }) => start("train", { method: method.value.trim() || null, force: force.checked }),
    h("div.row", field("Method", h("input", { name: "method", placeholder: gallery.method })), h("button.primary", "Train")),
    tick("Switch even if it is no better", { name: "force" }));
  return card("Train", `Learn from the ${plural(gallery.confirmed, "confirmed picture")}, your answers and all other pictures. The new model is used only if it finds held-out pictures better.`, form, "train");
}

function exporting() {
  const link = (path, label) => h("a.button", { href: `/api/${path}`, download: "" }, icon("download"), label);
  const links = h("div.row", link("export/sightings.csv", "Sightings"), link("export/individuals.csv", "Individuals"), link("export", "Everything, with pictures"));
  return card("Export", "Spreadsheets with a row for each picture, or for each individual's first and last sighting. The ZIP file can be loaded into another gallery.", links);
}

function upgrading() {
  function upgrade(name, value) {
    const data = new FormData();
    data.append(name, value);
    return start("upgrade", data);
  }
  const file = h("input", { type: "file", hidden: true, onchange: handler(() => upgrade("file", file.files[0]).finally(() => (file.value = ""))) });
  const form = submitting(({ model }) => upgrade("model", model.value),
    h("div.row", field("Ready model", select("model", gallery.ready_models.map((name) => [name, name]), gallery.method)), h("button", "Switch"), button("Use a model file…", () => file.click()), file));
  return card("Change the model", "Names and answers stay, and History can undo it. A ready model is downloaded once.", form, "upgrade");
}

function checking() {
  const buttons = h("div.row", button("Check", () => start("check", {})), button("Repair", () => start("check", { repair: true })));
  return card("Check", "Verify every stored part. Repair first makes damaged parts again from the others.", buttons, "check");
}

function erasing() {
  const form = submitting(async ({ until }) => (await erase({ until: until.value })) && redraw(),
    h("div.row", field("Up to and including", h("input", { name: "until", required: true, placeholder: "2026-03-01" })), h("button.danger", "Erase…")));
  return card("Erase old pictures", "You will see what would go before anything does.", form);
}

export async function manage() {
  await resumeJob();
  const facts = joined(`Model: ${gallery.method}`, !gallery.calibrated && "not calibrated", gallery.unusable && `${plural(gallery.unusable, "unusable picture")}`);
  return { title: "Manage", content: [heading("Manage", facts), h("div.cards", training(), exporting(), upgrading(), checking(), erasing())] };
}
