// Following the server's long work, whichever view is shown.

import { fill, h, joined } from "./dom.js";
import { button } from "./feedback.js";
import { call, get } from "./http.js";

const POLL_MS = 300;
const NAMES = { identify: "Identifying", train: "Training", upgrade: "Changing the model", check: "Checking" };
const indicator = document.getElementById("busy");

export const isActive = ({ state }) => state === "running" || state === "stopping";

/** A bar for `job`. `finished` resolves to the job as it ended. */
export function follow(job) {
  const [bar, text] = [h("progress", { ariaLabel: NAMES[job.kind] }), h("span.quiet")];
  const element = h("div.job", h("div.meter", h("b", `${NAMES[job.kind]}…`), bar, text), button("Stop", () => call("DELETE", `jobs/${job.id}`)));

  async function poll() {
    Object.assign(indicator, { hidden: false, href: job.kind === "identify" ? "#/add" : "#/manage" });
    fill(indicator, `${NAMES[job.kind]}…`);
    try {
      while (isActive(job)) {
        if (job.total && job.done < job.total) Object.assign(bar, { max: job.total, value: job.done });
        else bar.removeAttribute("value");
        text.textContent = job.state === "stopping" ? "Stopping at the next step" : joined(job.stage, job.total && `${job.done.toLocaleString()} of ${job.total.toLocaleString()}`);
        await new Promise((resolve) => setTimeout(resolve, POLL_MS));
        job = await get(`jobs/${job.id}`);
      }
      return job;
    } catch (error) {
      return { ...job, state: "failed", error: error.message };
    } finally {
      indicator.hidden = true;
    }
  }

  return { kind: job.kind, element, finished: poll() };
}

/** Why a job has no result. */
export const failure = ({ error }) => error ?? "It was stopped. History shows whether it had changed anything.";
