// One episode: its timeline, beside what the model says of the chosen step.

import { fill, h } from "brink/dom.js";
import { stepPanel } from "brink/episode/step.js";
import { timeline } from "brink/episode/timeline.js";
import { agentName, causeName, count, number, plural } from "brink/format.js";
import { failure } from "brink/parts/states.js";
import { badge, heading, note } from "brink/parts/widgets.js";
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
    fill(aside, stepPanel(page, trace, index));
    for (const listener of listeners) listener(trace.steps[index]);
  }
  function choose(chosen) {
    if (chosen === index) return;
    show(chosen);
    page.remember({ step: trace.steps[index] });
  }
  const line = timeline(page, trace, choose);
  function draw() {
    fill(top, title(page, trace));
    for (const alert of alerts) line.mark(alert.step, causeName(alert.cause) ? `alert: ${alert.cause}` : "alert");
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
      (async () => render(page, { trace, ...hooks }))().catch(failure).then((content) => fill(place, content));
      return place;
    }));
  }
  addPanels();

  page.every(async () => {
    if (trace.episode.end !== "open") return;
    const step = trace.steps[index];
    [trace, alerts] = await Promise.all([load(), getAlerts(page)]);
    index = indexOf(trace, step);
    line.update(trace);
    draw();
    if (trace.episode.end !== "open") addPanels();
  });
  return [top, h(".with-aside.episode", line.element, aside, panels)];
}

/** The episode's alerts, as far as they are among the model's latest. */
async function getAlerts(page) {
  if (!page.live || !page.model.monitored_transitions) return [];
  const { alerts } = await page.get("alerts", { limit: 200 });
  return alerts.filter(({ ordinal }) => String(ordinal) === page.arguments[0]);
}

function title(page, { episode: e, steps, direction_by: by }) {
  const [from, through] = [steps[0], steps.at(-1)];
  const part = (step, text) => page.live && [" ", h("a", { href: page.link(["episodes", e.ordinal], { step }) }, text)];
  const facts = [agentName(e.agent), plural(e.steps, "step"), `return ${number(e.return)}`, by === "reachable" && "direction over the reachable set"];
  return [
    heading([`Episode ${e.episode} `, badge(e.end, e.end === "open" ? "running" : e.end)],
      [...facts, e.mode !== "monitor" && "the model has learned this episode, so it knows how it ends"].filter(Boolean).join(" · "),
      h("a.button", { href: page.link(["map"], { episode: e.ordinal }) }, "Show on the map")),
    (from > e.first_step || through < e.last_step) && note([
      `Steps ${count(from)} to ${count(through)} are shown.`,
      from > e.first_step && part(from - 1, "Earlier steps"), through < e.last_step && part(through + 1, "Later steps"),
    ]),
  ];
}
