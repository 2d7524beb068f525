// One episode: its timeline, beside what the model says of the chosen step.

import { fill, h, patch } from "brink/dom.js";
import { stepPanel } from "brink/episode/step.js";
import { timeline } from "brink/episode/timeline.js";
import { agentName, ago, causeName, count, number, plural } from "brink/format.js";
import { endBadge } from "brink/parts/episode-choice.js";
import { failure } from "brink/parts/states.js";
import { heading, note } from "brink/parts/widgets.js";
import { episodePanels } from "brink/registry.js";

/** The answer of views/episodes/ORDINAL, around a step or else at the end. */
export const getTrace = (page, ordinal, step) => page.get(`views/episodes/${encodeURIComponent(ordinal)}`, { step });

/** The index of the step that is nearest to the wanted one. Without one, it is where the risk first peaks or becomes high. */
export function indexOf(trace, step) {
  if (step == null || step === "" || Number.isNaN(Number(step))) {
    const peak = Math.min(Math.max(...trace.risk), 0.5);
    return Math.max(trace.risk.findIndex((risk) => risk >= peak), 0);
  }
  const at = trace.steps.findIndex((each) => each >= Number(step));
  return at < 0 ? trace.steps.length - 1 : at;
}

export async function showEpisode(page) {
  const load = () => getTrace(page, page.arguments[0], page.parameters.step);
  let [trace, alerts] = await Promise.all([load(), getAlerts(page)]);
  let index = indexOf(trace, page.parameters.step);
  const listeners = [];
  const [top, aside, panels] = [h(".stack"), h("section.card.step", { "aria-label": "The chosen step" }), h(".stack")];

  function show(chosen) {
    index = chosen;
    line.select(index);
    patch(aside, stepPanel(page, trace, index));
    for (const listener of listeners) listener(trace.steps[index]);
  }
  function choose(chosen) {
    if (chosen === index) return;
    show(chosen);
    page.remember({ step: trace.steps[index] });
  }
  const line = timeline(page, trace, choose);
  function draw() {
    patch(top, title(page, trace));
    for (const alert of alerts) line.mark(alert.step, alert.drift ? "drift" : causeName(alert.cause) ? `alert: ${alert.cause}` : "alert");
    show(index);
  }
  draw();

  const hooks = {
    onStep: (listener) => (listeners.push(listener), listener(trace.steps[index])),
    goTo: (step) => choose(indexOf(trace, step)),
    mark: line.mark,
  };
  function addPanels() {
    listeners.length = 0;
    fill(panels, episodePanels.map((render) => {
      const place = h(".stack");
      const add = () => (async () => render(page, { trace, ...hooks }))().catch((error) => failure(error, page, add)).then((content) => fill(place, content));
      add();
      return place;
    }));
  }
  addPanels();

  page.every(async () => {
    // A finished episode is asked for again once the model answers with another forecast.
    if (trace.episode.end !== "open" && trace.forecast === page.model?.forecast?.id) return;
    const step = trace.steps[index];
    [trace, alerts] = await Promise.all([load(), getAlerts(page)]);
    index = indexOf(trace, step);
    line.update(trace);
    draw();
    if (trace.episode.end !== "open") addPanels();
  });
  return [top, h(".with-aside.episode", line.element, aside, panels)];
}

async function getAlerts(page) {
  if (!page.live || !page.model.monitored_transitions) return [];
  return /^\d+$/.test(page.arguments[0]) ? (await page.get("alerts", { ordinal: page.arguments[0], kind: "all", limit: 1000 })).alerts : [];
}

function title(page, { episode: e, steps, direction_by: by, last_step_at: lastStep }) {
  const [from, through] = [steps[0], steps.at(-1)];
  const part = (step, text) => page.live && [" ", h("a", { href: page.link(["episodes", e.ordinal], { step }) }, text)];
  const facts = [agentName(e.agent), plural(e.steps, "step"), `return ${number(e.return)}`, lastStep && `last step ${ago(lastStep)}`, by === "reachable" && "direction over the reachable set"];
  return [
    heading([`Episode ${e.episode} `, endBadge(e, lastStep)],
      [...facts, e.mode !== "monitor" && "the model has learned this episode, so it knows how it ends"].filter(Boolean).join(" · "),
      h("a.button", { href: page.link(["map"], { episode: e.ordinal }) }, "Show on the map")),
    (from > e.first_step || through < e.last_step) && note([
      `Steps ${count(from)} to ${count(through)} are shown.`,
      from > e.first_step && part(from - 1, "Earlier steps"), through < e.last_step && part(through + 1, "Later steps"),
    ]),
  ];
}
