"use strict";
// Names are only ever set through textContent, so they stay text.

const PAGE = 96;
const $ = (id) => document.getElementById(id);
const plural = (count, word) => `${count.toLocaleString()} ${word}${count === 1 ? "" : "s"}`;
const thumbnail = (id) => `/api/images/${id}/thumbnail`;

let query = null; // {files} or {id}
let identity = null;
let newest = 0; // an answer that arrives after a later question is dropped

async function call(method, path, parameters = {}, body = undefined) {
  const headers = typeof body === "string" ? { "Content-Type": "application/json" } : {};
  const response = await fetch(`/api/${path}?${new URLSearchParams(parameters)}`, { method, body, headers });
  const answer = await response.json();
  if (!response.ok) throw new Error(typeof answer.detail === "string" ? answer.detail : "The request was not valid.");
  return answer;
}

function say(text, isError = false) {
  Object.assign($("message"), { textContent: text, hidden: !text, className: isError ? "error" : "" });
}

/** An event handler that shows what goes wrong. */
function handler(action) {
  return async (event) => {
    if (event?.type === "submit") event.preventDefault();
    say("");
    try {
      await action(event);
    } catch (error) {
      say(error.message, true);
    }
  };
}

function show(section) {
  for (const name of ["search", "identities", "identity"]) $(name).hidden = name !== section;
  $("show-search").ariaCurrent = section === "search";
  $("show-identities").ariaCurrent = section !== "search";
}

function card({ id, name, details, badge = "", title, onPicture }) {
  const figure = $("card").content.firstElementChild.cloneNode(true);
  figure.querySelector("img").src = thumbnail(id);
  Object.assign(figure.querySelector(".picture"), { title, ariaLabel: title, onclick: handler(onPicture) });
  Object.assign(figure.querySelector(".name"), { textContent: name || "(no name)", onclick: handler(() => openIdentity(name)) });
  figure.querySelector(".badge").textContent = badge;
  figure.querySelector(".details").textContent = details.filter(Boolean).join("\n");
  return figure;
}

function imageCard(image, badge = "") {
  const onPicture = () => search({ id: image.id });
  return card({ id: image.id, name: image.identity, details: [image.camera, image.time], badge, title: "Search from this image", onPicture });
}

function withFiles(form, files) {
  for (const file of files) form.append("files", file);
  return form;
}

function clearSearch() {
  for (const picture of $("query-pictures").children) URL.revokeObjectURL(picture.src);
  $("query-pictures").replaceChildren();
  $("results").replaceChildren();
  $("verdict").hidden = $("add").hidden = true;
  query = null;
}

async function search(asked) {
  if (!asked || asked.files?.length === 0) return;
  const mine = ++newest;
  clearSearch();
  query = asked;
  show("search");
  const sources = asked.files ? asked.files.slice(0, 4).map((file) => URL.createObjectURL(file)) : [thumbnail(asked.id)];
  $("query-pictures").append(...sources.map((src) => Object.assign(new Image(), { src, alt: "Query" })));
  const filters = [...new FormData($("filters"))].filter(([, value]) => value);
  try {
    const answer = await (asked.files
      ? call("POST", "search", filters, withFiles(new FormData(), asked.files))
      : call("GET", `images/${asked.id}/similar`, filters));
    if (mine === newest) showAnswer(answer);
  } finally {
    // Also after an error: an empty gallery cannot be searched, but must take its first picture.
    if (mine === newest) $("add").hidden = !asked.files;
  }
}

function showAnswer({ results, cutoff, extrapolated, undated }) {
  const best = results.find((hit) => hit.match);
  const [headline, detail] = $("verdict").children;
  if (cutoff === null) {
    headline.textContent = "Ranked only";
    detail.textContent = "The model is not calibrated, so it cannot say whether any of these is a match.";
  } else {
    headline.textContent = best ? `Match: ${best.identity || "(no name)"}` : "Nobody here matches";
    detail.textContent = `The cut-off distance is ${cutoff.toPrecision(3)}${extrapolated ? ", extrapolated past the calibration data" : ""}.`;
  }
  if (undated) detail.textContent += ` The time filter left out ${plural(undated, "image")} without a time of its kind.`;
  Object.assign($("verdict"), { hidden: false, className: best ? "match" : "" });
  for (const hit of results) {
    const figure = imageCard(hit, `${hit.match ? "match" : "no match"} · ${hit.distance.toPrecision(3)}`);
    figure.classList.toggle("match", hit.match);
    $("results").append(figure);
  }
}

/** Fill `cards` with the first page of a list; `more` fetches the next. */
async function paged(cards, more, path, parameters, toCard, offset = 0) {
  const mine = ++newest;
  const items = await call("GET", path, { ...parameters, offset, limit: PAGE });
  if (mine !== newest) return;
  if (!offset) cards.replaceChildren();
  cards.append(...items.map(toCard));
  more.hidden = items.length < PAGE;
  more.onclick = handler(() => paged(cards, more, path, parameters, toCard, offset + PAGE));
}

async function listIdentities() {
  const toCard = ({ name, images, first }) =>
    card({ id: first, name, details: [plural(images, "image")], title: "Show all images", onPicture: () => openIdentity(name) });
  await paged($("identity-cards"), $("more-identities"), "identities", { containing: $("containing").value }, toCard);
  show("identities");
}

async function openIdentity(name) {
  const toCard = (image) => {
    const figure = imageCard(image);
    const onclick = handler(() => erase("this image", `images/${image.id}`, {}, () => openIdentity(name)));
    figure.lastElementChild.append(Object.assign(document.createElement("button"), { className: "danger", textContent: "Remove", onclick }));
    return figure;
  };
  await paged($("image-cards"), $("more-images"), "images", { identity: name }, toCard);
  identity = name;
  $("identity-name").textContent = name || "(no name)";
  $("remove").hidden = !name;
  $("rename").reset();
  show("identity");
}

async function erase(what, path, parameters, next) {
  if (!confirm(`Erase ${what} from the gallery? This cannot be undone.`)) return;
  const done = await call("DELETE", path, parameters);
  clearSearch();
  await Promise.all([summarise(), next()]);
  say(`Removed ${plural(done.images, "image")}. ${done.caveat ?? ""}`);
}

async function summarise() {
  const info = await call("GET", "info");
  $("summary").textContent = `${plural(info.images, "image")} · ${info.identities.toLocaleString()} named · ${info.method}`;
  const cameras = $("filters").elements.camera;
  const chosen = cameras.value;
  cameras.replaceChildren(new Option("All", ""), ...Object.keys(info.cameras).map((name) => new Option(name, name, false, name === chosen)));
}

$("show-search").onclick = () => show("search");
$("show-identities").onclick = $("containing").oninput = handler(listIdentities);
$("filters").onchange = $("filters").onsubmit = handler(() => search(query));
$("files").onchange = handler(({ target }) => {
  const files = [...target.files];
  target.value = ""; // so that choosing the same file again is a change
  return search({ files });
});
document.onpaste = handler((event) => search({ files: [...event.clipboardData.files] }));
document.ondragover = (event) => event.preventDefault();
document.ondrop = handler((event) => {
  event.preventDefault();
  return search({ files: [...event.dataTransfer.files] });
});
$("add").onsubmit = handler(async () => {
  const done = await call("POST", "images", {}, withFiles(new FormData($("add")), query.files));
  $("add").reset();
  await Promise.allSettled([summarise(), search(query)]);
  const known = done.already_there ? `; ${done.already_there} already there${done.updated ? `, ${done.updated} updated` : ""}` : "";
  say([`Added ${plural(done.added, "image")}${known}.`, ...done.notes].join(" "));
});
$("rename").onsubmit = handler(async () => {
  const name = $("rename").elements.name.value.trim();
  const [namesake] = await call("GET", "images", { identity: name, limit: 1 });
  if (namesake && namesake.identity !== identity && !confirm(`${name} already exists. Merge the two?`)) return;
  await call("PATCH", "identities", {}, JSON.stringify({ old: identity, new: name }));
  clearSearch();
  await Promise.all([summarise(), openIdentity(name)]);
});
$("remove").onclick = handler(() => erase(identity, "identities", { identity }, listIdentities));
handler(summarise)();
