// Asking for a name, with suggestions.

import { fill, h, plural } from "./dom.js";
import { button, confirm, dialog } from "./feedback.js";
import { firstPicture, get } from "./http.js";
import { miniature } from "./pictures.js";

const SUGGESTIONS = 6;

/**
 * Resolves to the `name` and the `result` of `use(name)`, or to undefined if the user gives up. If `use` refuses the name, the dialog
 * stays open with the reason. A typed name that is in use, other than the `own` ones, has to be confirmed.
 */
export function askName({ title, verb, use, own = [], value = "", offered = [] }) {
  return dialog(title, (close) => {
    const input = h("input", { name: "name", value, placeholder: "New or existing name", ariaLabel: "Name", autocomplete: "off", oninput: suggest });
    const [list, problem] = [h("div.suggestions"), h("p.problem", { role: "alert" })];
    let isBusy = false;

    async function suggest() {
      const containing = input.value.trim();
      const found = offered.length && !containing ? offered : await get("identities", { containing, limit: SUGGESTIONS + 1 + own.length }).catch(() => []);
      if (containing !== input.value.trim()) return;
      const shown = found.filter(({ name }) => name && (offered.length || !own.includes(name))).slice(0, SUGGESTIONS);
      fill(list, shown.map(({ name, first, images }) => button([miniature(name, first), h("span.quiet", plural(images, "picture"))], () => finish(name, true))));
    }

    async function isMeant(name) {
      const namesake = await firstPicture(name);
      if (!namesake || own.includes(namesake.identity)) return true;
      const question = [h("div.namesake", miniature(namesake.identity, namesake.id)), h("p", "If this is someone else, go back and choose another name.")];
      return confirm("That name is in use. Is it the same individual?", question, "Yes, the same");
    }

    async function finish(name, isPicked) {
      if (isBusy) return;
      isBusy = true;
      try {
        if (!name) throw new Error("Type a name, or pick one.");
        if (isPicked || (await isMeant(name))) close({ name, result: await use(name) });
      } catch (error) {
        problem.textContent = error.message;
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
      finish(input.value.trim(), false);
    }

    suggest();
    return h("form", { onsubmit, onkeydown }, h("div.row", input, h("button.primary", verb)), problem, list);
  });
}
