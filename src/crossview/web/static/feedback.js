// Messages, buttons that show that they are working, and dialogs.

import { fill, h, icon, plural, withShortNames } from "./dom.js";
import { get, post } from "./http.js";
import { redraw } from "./navigation.js";

const message = document.getElementById("message");
const SHOWN_MS = 10_000;
let timer;

/** A message that floats in view. An error, or one that `stays`, waits to be closed. */
export function say(text, { error = false, stays = error, action } = {}) {
  clearTimeout(timer);
  message.className = error ? "error" : "";
  fill(message, text && [h("p", withShortNames(text)), action, button(icon("close"), () => say(""), ".icon", { ariaLabel: "Close the message" })]);
  if (text && !stays) timer = setTimeout(() => message.matches(":hover, :focus-within") || say(""), SHOWN_MS);
}

export const complain = (error) => say(error.message, { error: true });
export const clearError = () => message.className && say("");

/** An event handler that shows what goes wrong, and ignores a second click while it works. */
export function handler(action) {
  let isBusy = false;
  return async (event) => {
    if (event?.type === "submit") event.preventDefault();
    if (isBusy) return;
    const control = event?.submitter ?? (event?.type === "click" ? event.currentTarget : {});
    control.ariaBusy = isBusy = true;
    clearError();
    try {
      await action(event);
    } catch (error) {
      complain(error);
    } finally {
      control.ariaBusy = isBusy = false;
    }
  };
}

export function button(label, action, classes = "", properties = {}) {
  return h(`button${classes}`, { type: "button", onclick: handler(action), ...properties }, label);
}

export async function undo(change) {
  const { description } = await post("undo", { expected: change });
  dispatchEvent(new Event("undone"));
  say(`Undone: ${description}`);
  redraw();
}

export const newestChange = async () => (await get("history", { limit: 1 }))[0];

/** Say what the newest change was, and offer to undo it. */
export async function announce(hasChanged, text) {
  if (!hasChanged) return say(text ?? "Nothing needed changing.");
  const { id, description } = await newestChange();
  say(text ?? description, { action: button("Undo", () => undo(id)) });
}

/** A modal dialog around `content(close)`. It resolves to what `close` is given, or to undefined if it is dismissed. */
export function dialog(title, content, classes = "") {
  return new Promise((resolve) => {
    const box = h(`dialog${classes}`, { ariaLabel: title, onclose: () => close() });
    function close(value) {
      box.close();
      box.remove();
      resolve(value);
    }
    const dismiss = button(icon("close"), () => close(), ".icon.dismiss", { ariaLabel: "Close" });
    fill(box, h("h2", title), content(close), dismiss);
    document.body.append(box);
    box.showModal();
  });
}

/** Resolves to true if the user agrees. For what cannot be undone, the focus starts on Cancel. */
export function confirm(title, content, verb, { danger = false } = {}) {
  return dialog(title, (close) => [
    content,
    h("div.buttons",
      button("Cancel", () => close(false), "", { autofocus: danger }),
      button(verb, () => close(true), danger ? ".primary.danger" : ".primary", { autofocus: !danger })),
  ]);
}

/** Show what `choice` would erase, and erase it if the user agrees. Resolves to whether anything was erased. */
export async function erase(choice) {
  const plan = await post("remove", { ...choice, dry_run: true });
  if (!plan.images) return say(`There is nothing to erase. ${plan.caveat ?? ""}`);
  const warning = [
    h("ul.plan", Object.entries(plan.identities).map(([name, count]) => h("li", h("bdi", withShortNames(name) || "No name yet"), `: ${plural(count, "picture")}`))),
    plan.undated > 0 && h("p", `${plural(plan.undated, "picture")} without a time of that kind will stay.`),
    h("p", "This cannot be undone, and it also clears the history, so no earlier change can be undone either."),
  ];
  if (!(await confirm(`Erase ${plural(plan.images, "picture")}?`, warning, "Erase", { danger: true }))) return false;
  const done = await post("remove", { ids: plan.ids }); // only what was shown, whatever has been added since
  dispatchEvent(new Event("erased"));
  const caveat = plan.caveat ?? done.caveat;
  say(`Erased ${plural(done.images, "picture")}. ${caveat ?? ""}`, { stays: Boolean(caveat) });
  return true;
}
