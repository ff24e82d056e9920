// When and where an individual was seen: a lane for each camera.

import { h, plural } from "./dom.js";
import { fullTime, isDate, seconds } from "./times.js";

const [LANES, STEPS] = [8, 120];

/** `entries` are in order of time. Those within one step of the axis share a mark, which calls `onPick` with the first. */
export function timeline(entries, onPick) {
  const timed = entries.filter(({ time, unusable }) => time && !unusable);
  const shown = timed.filter(({ time }) => isDate(time) === isDate(timed[0].time));
  if (shown.length < 2) return null;
  const [first, last] = [shown[0].time, shown.at(-1).time];
  const step = ({ time }) => Math.round((STEPS * (seconds(time) - seconds(first))) / (seconds(last) - seconds(first) || 1));
  const cameras = [...new Set(shown.map(({ camera }) => camera))].sort();
  const lane = ({ camera }) => (cameras.length > LANES && cameras.indexOf(camera) >= LANES - 1 ? "Others" : camera || "No camera");

  function mark([place, group]) {
    const title = `${fullTime(group[0].time)}: ${plural(group.length, "picture")}`;
    const dot = h("button.mark", { title, tabIndex: -1, onclick: () => onPick(group[0]) });
    dot.style.left = `${(100 * place) / STEPS}%`;
    return dot;
  }

  const lanes = Map.groupBy(shown, lane);
  return h("figure.timeline", { role: "img", ariaLabel: `Seen from ${fullTime(first)} to ${fullTime(last)}` },
    [...new Set(cameras.map((camera) => lane({ camera })))].map((name) => [h("span.name", name), h("div.lane", [...Map.groupBy(lanes.get(name), step)].map(mark))]),
    h("figcaption.quiet", h("span", fullTime(first)), h("span", fullTime(last))));
}
