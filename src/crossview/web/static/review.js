// The review: one question at a time, answered with one key.

import { fill, h, heading, icon, joined, nameLabel, notice, plural, withShortNames } from "./dom.js";
import { clearError, complain, newestChange, say } from "./feedback.js";
import { crop, gallery, get, patch, post, refreshInfo, thumbnail } from "./http.js";
import { individualAddress } from "./navigation.js";
import { framed, miniature, whereAndWhen } from "./pictures.js";
import { welcome } from "./welcome.js";

/** The changes that this tab made, so that Undo never takes back another reviewer's answer. */
const ownChanges = {
  get: () => JSON.parse(sessionStorage.getItem("answers") ?? "[]"),
  set: (ids) => sessionStorage.setItem("answers", JSON.stringify(ids)),
};
addEventListener("erased", () => ownChanges.set([]));

function side({ identity, pictures, total }) {
  const large = h("figure.large");
  const thumbnails = pictures.map((entry) =>
    h("button.bare", { title: whereAndWhen(entry), ariaLabel: `Enlarge ${whereAndWhen(entry)}`, onclick: () => enlarge(entry) }, framed(thumbnail(entry.id))));

  function enlarge(entry) {
    const isAsked = entry === pictures[0];
    const parts = whereAndWhen(entry).split(" · ");
    fill(large, framed(crop(entry.id), `Picture ${entry.id}`), !isAsked && h("span.chip", "The answer is about the first"), h("figcaption", parts.map((part) => h("span", part))));
    thumbnails.forEach((button, index) => (button.ariaPressed = pictures[index] === entry));
  }

  enlarge(pictures[0]);
  return h("section.side",
    h("header", h("a", { href: individualAddress(identity, pictures[0].id) }, nameLabel(identity)), h("span.quiet", plural(total, "picture"))),
    large, h("div.others", thumbnails));
}

function meter({ answered, corrections, remaining, little_left }) {
  return h("div.meter",
    h("progress", { value: answered || Number(!remaining), max: answered + remaining || 1, ariaLabel: "Progress of the review" }),
    h("span.quiet", joined(`${answered.toLocaleString()} answered`, plural(corrections, "correction"), little_left ? "little left to gain" : `about ${remaining.toLocaleString()} to go`)));
}

const nextSteps = () => h("div.buttons", h("a.button.primary", { href: "#/manage" }, "Train or export"), h("a.button", { href: "#/add" }, "Add pictures"));

export async function review() {
  if (!gallery.images) return welcome();
  const [stage, last] = [h("div.question"), h("p.last.quiet", { role: "status" })];
  let { question, progress } = await get("review");
  let [candidate, isBusy] = [0, false];

  /** Keys that come while an answer is on its way are dropped: they would answer a question that nobody has seen. */
  async function act(change) {
    if (isBusy) return;
    stage.ariaBusy = isBusy = true;
    clearError();
    try {
      await change().catch(complain);
      ({ question, progress } = await get("review"));
      candidate = 0;
      draw();
      await refreshInfo();
    } catch (error) {
      complain(error);
    }
    stage.ariaBusy = isBusy = false;
  }

  function note(change, description) {
    ownChanges.set([...ownChanges.get(), change]);
    last.textContent = withShortNames(description);
  }

  const answer = (reply) => async () => {
    const done = await post("review", { question: question.id, reply, candidate: reply === "same" ? candidate : null });
    note(done.change, done.description);
  };

  async function markUnusable() {
    if (!(await patch("images", { ids: [question.subject.pictures[0].id], unusable: true })).images) return;
    note((await newestChange()).id, "Marked the left picture as unusable");
  }

  async function undo() {
    const newest = await newestChange();
    const changes = ownChanges.get().filter((id) => id <= newest?.id); // the others were undone elsewhere
    if (!changes.length) return say("There is no answer of yours to undo. History has the earlier changes.");
    const { description } = await post("undo", { expected: changes.pop() });
    ownChanges.set(changes);
    last.textContent = `Undone: ${withShortNames(description)}`;
  }

  const keys = { s: answer("same"), d: answer("different"), k: answer("skipped"), u: undo, x: markUnusable };
  const control = (key, classes, ...label) => h(`button${classes}`, { ariaKeyShortcuts: key, onclick: () => act(keys[key]) }, label, h("kbd", { ariaHidden: true }, key));
  const differs = h("span");
  const asking = [
    control("s", ".primary.same", icon("check"), "Same"),
    control("d", ".primary.different", icon("close"), differs),
    control("k", "", icon("skip"), "Skip"),
    control("x", "", "Unusable"),
  ];
  asking[3].title = "The left picture shows nobody clearly";
  const controls = h("div.answers", asking, control("u", "", icon("undo"), "Undo"));

  function choose(index) {
    if (isBusy || !question?.candidates[index]) return;
    const hadFocus = document.activeElement.matches(".candidates button");
    candidate = index;
    draw();
    if (hadFocus) stage.querySelector(".candidates").children[index].focus();
  }

  function draw() {
    for (const control of asking) control.hidden = !question;
    if (!question) return fill(stage, heading("Review", "", meter(progress)), notice("check", "Nothing to ask", h("p", "Your answers cover every doubt that the gallery has."), nextSteps()));
    const { text, subject, candidates } = question;
    differs.textContent = candidates.length > 1 ? "None of these" : "Different";
    const choices = candidates.map(({ identity, pictures }, index) =>
      h("button", { ariaLabel: identity || "No name yet", ariaPressed: index === candidate, onclick: () => choose(index) }, miniature(identity, pictures[0].id), h("kbd", `${index + 1}`)));
    fill(stage,
      heading(text, "", meter(progress)),
      progress.little_left && h("a.banner", { href: "#/manage" }, icon("check"), "Little is left to gain. You can stop here, and train or export."),
      candidates.length > 1 && h("div.candidates", { role: "group", ariaLabel: "Candidates" }, choices),
      h("div.sides", side(subject), side(candidates[candidate])));
  }

  function onKey({ key, repeat }) {
    const letter = key.toLowerCase();
    if (repeat) return;
    if (Object.hasOwn(keys, letter) && (question || letter === "u")) act(keys[letter]);
    else if (/^[1-9]$/.test(key)) choose(key - 1);
  }

  draw();
  return { title: "Review", onKey, content: h("div.review", stage, controls, last) };
}
