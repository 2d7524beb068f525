// What the views that rest on episodes' outcomes share.

import { h } from "brink/dom.js";
import { count, number, percent } from "brink/format.js";
import { WHOLE, lines, uPlot } from "brink/parts/chart.js";
import { badge, meter } from "brink/parts/widgets.js";

export const INTERVALS = "The verdicts and the 95% intervals of outcomes allow for looking again after every episode.";

export const safetyBadge = (verdict) => badge({ safer: "low", worse: "high" }[verdict] ?? "plain", verdict);

export const failureRate = ({ failure_rate: rate, within_steps: steps }, colour) =>
  [meter(rate.value, colour), h("small.muted", ` ${percent(rate.low)} to ${percent(rate.high)}, by step ${count(steps)}`)];

export const meanReturn = ({ return: mean }) => (mean ? [number(mean.value), h("small.muted", ` ${number(mean.low)} to ${number(mean.high)}`)] : "–");

/** Survival curves. Each agent is its outcomes with a label and a stroke. */
export function survivalChart(page, agents) {
  const ends = agents.map((a) => Math.max(a.within_steps, a.survival.steps.at(-1) ?? 0));
  const steps = [...new Set([0, ...ends, ...agents.flatMap((a) => a.survival.steps)])].sort((a, b) => a - b);
  const curves = agents.map(({ survival }, k) => {
    let next = 0;
    return steps.map((step) => {
      while (survival.steps[next] <= step) next++;
      return step > ends[k] ? null : (survival.share[next - 1] ?? 1);
    });
  });
  const series = agents.map(({ label, stroke }) => ({ label, stroke, paths: uPlot.paths.stepped({ align: 1 }) }));
  return lines(page, "Share of episodes that have not failed, by step", { x: { label: "Step", format: count, incrs: WHOLE }, y: { format: percent, range: [0, 1.02] }, series }, [steps, ...curves]).element;
}
