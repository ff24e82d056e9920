// Asking for a name, with suggestions.

import { fill, h, isMadeUp, plural, shownName } from "./dom.js";
import { button, confirm, dialog, showIn } from "./feedback.js";
import { get } from "./http.js";
import { miniature } from "./pictures.js";

const SUGGESTIONS = 6;

/** Resolves to the stored name that the user means by `typed`, to `typed` for someone else, or to undefined. */
function whichNamesake(typed, namesakes) {
  const isTaken = namesakes.some(({ name }) => name === typed || isMadeUp(name));
  return dialog(isTaken ? "That name is in use. Is it the same individual?" : "A name like that is in use. Is it the same individual?", (close) => [
    namesakes.map(({ name, first }) => h("div.namesake", miniature(name, first), button("Yes, the same", () => close(name), ".primary"))),
    isTaken && h("p", "If this is someone else, go back and choose another name."),
    h("div.buttons", button("Cancel", () => close()), !isTaken && button("No, someone else", () => close(typed))),
  ]);
}

/** Resolves to true unless the user declines to merge several individuals whom a person named. */
async function mayMerge(names, into) {
  const named = [...new Set(names)].filter((name) => !isMadeUp(name));
  const warning = [h("ul.plan", named.map((name) => h("li", h("bdi", name)))), h("p", "A person named each of them. All their pictures will be filed under ", h("bdi", shownName(into)), ".")];
  return named.length < 2 || confirm(`Merge ${named.length} named individuals?`, warning, "Merge");
}

/**
 * Resolves to the `name` and the `result` of `use(name)`, or to undefined if the user gives up. If `use` refuses the name, the dialog
 * stays open with the reason. A typed name that is in use, or nearly, has to be confirmed.
 * `own` are the names that the pictures have now. With `renames`, all pictures of those names get the new one.
 */
export function askName({ title, verb, use, own = [], renames = false, value = "", offered = [] }) {
  return dialog(title, (close) => {
    const input = h("input", { name: "name", value, placeholder: "New or existing name", ariaLabel: "Name", autocomplete: "off", oninput: suggest });
    const [list, problem] = [h("div.suggestions"), h("p.problem", { role: "alert" })];
    const searched = () => (input.value === value ? "" : input.value.trim());
    let isBusy = false;

    async function suggest() {
      const containing = searched();
      list.inert = true; // its names are about to change under the pointer
      const found = offered.length && !containing ? offered : await get("identities", { containing, limit: SUGGESTIONS + 1 + own.length }).catch(() => []);
      if (containing !== searched()) return;
      list.inert = false;
      const shown = found.filter(({ name }) => name && (offered.length || !own.includes(name))).slice(0, SUGGESTIONS);
      fill(list, shown.map(({ name, first, images }) => button([miniature(name, first), h("span.quiet", plural(images, "picture"))], () => finish(() => picked(name)))));
    }

    const picked = async (name) => (!renames || (await mayMerge([...own, name], name))) && name;

    async function typed(text) {
      if (!text) throw new Error("Type a name, or pick one.");
      const ownName = own.find((name) => name === text || shownName(name) === text);
      if (ownName) return picked(ownName);
      const alike = (await get("identities", { like: text })).filter(({ name }) => !(renames && own.includes(name)));
      const exact = alike.filter(({ name }) => name === text);
      if (alike.length) return whichNamesake(text, exact.length ? exact : alike);
      return (!renames || (await mayMerge(own, text))) && text;
    }

    async function finish(choose) {
      if (isBusy) return;
      isBusy = true;
      try {
        const name = await choose();
        if (name) close({ name, result: await use(name) });
      } catch (error) {
        showIn(problem)(error);
      }
      isBusy = false;
    }

    function onkeydown(event) {
      const stops = [input, ...list.children];
      const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
      if (!step) return;
      event.preventDefault();
      stops[stops.indexOf(document.activeElement) + step]?.focus();
    }

    function onsubmit(event) {
      event.preventDefault();
      finish(() => typed(input.value.trim()));
    }

    suggest();
    input.select();
    return h("form", { onsubmit, onkeydown }, h("div.row", input, h("button.primary", verb)), problem, list);
  });
}
