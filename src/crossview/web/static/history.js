// The changes that can be undone.

import { h, heading, icon, notice, withShortNames } from "./dom.js";
import { button, confirm, say, undo } from "./feedback.js";
import { call, get } from "./http.js";
import { redraw } from "./navigation.js";

const SHOWN = 200;
const WHEN = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });

async function clear() {
  const warning = h("p", "No earlier change can be undone afterwards, and earlier models are deleted. Labels and answers stay.");
  if (!(await confirm("Clear the history?", warning, "Clear", { danger: true }))) return;
  await call("DELETE", "history");
  say("Cleared the history.");
  redraw();
}

export async function changes() {
  const events = await get("history", { limit: SHOWN });
  const row = ({ id, kind, description, time }, index) =>
    h("li", h("div", h("p", withShortNames(description)), h("time.quiet", WHEN.format(new Date(time.replace(" ", "T"))))),
      index === 0 && kind !== "erase" && button([icon("undo"), "Undo"], () => undo(id)));
  return {
    title: "History",
    content: [
      heading("History", "Changes are undone newest first. Only erasing is final.", events.length > 0 && button("Clear the history", clear, ".danger")),
      events.length ? h("ol.card.changes", events.map(row)) : notice("history", "No changes yet", h("p", "Filing, answers and corrections will be listed here.")),
      events.length === SHOWN && h("p.quiet", `These are the newest ${SHOWN}.`),
    ],
  };
}
