// Whether one agent is safer than another.

import { fill, h, refill } from "brink/dom.js";
import { agentName, causeName, count, number, percent, plural, signed, withInterval } from "brink/format.js";
import { legend } from "brink/parts/chart.js";
import { INTERVALS, safetyBadge, survivalChart } from "brink/parts/outcomes.js";
import { empty, failure, loading } from "brink/parts/states.js";
import { card, choice, episodeLink, heading, nameText, table } from "brink/parts/widgets.js";
import { registerView } from "brink/registry.js";
import { Refusal } from "brink/source.js";
import { seriesColour } from "brink/theme.js";

const REFRESH = 5000; // ms
const LEAD = "Whether a candidate fails less often, or later, than a baseline.";

registerView({ id: "compare", title: "Compare", order: 42, render });

async function render(page) {
  const { agents, episodes } = await page.get("views/episodes", { limit: 1 });
  const names = agents.map(agentName);
  if (names.length < 2) return [heading("Compare", LEAD), empty("It takes two agents", page.live ? "Send each agent's episodes under its own name." : "Give each agent's log to --episodes.")];
  const candidate = page.parameters.candidate ?? agentName(episodes[0].agent);
  const baseline = page.parameters.baseline ?? names[names.indexOf(candidate) - 1] ?? names[1];
  const pick = (label, name, chosen) =>
    choice(label, names.map((each) => [each, each]), chosen, (value) => (location.hash = page.link(["compare"], { baseline, candidate, [name]: value })));

  const body = h(".stack", loading("Reading both agents' episodes…"));
  let shown = null;
  async function refresh() {
    const compared = await (page.live ? page.get("compare", { baseline, candidate }) : held(page, baseline, candidate));
    if (compared.version !== shown) refill(body, draw(page, compared));
    shown = compared.version;
  }
  const start = () => refresh().then(() => page.every(refresh, REFRESH), (error) => fill(body, failure(error, page, start)));
  start();
  return [heading("Compare", LEAD, pick("Baseline", "baseline", baseline), pick("Candidate", "candidate", candidate)), body];
}

async function held(page, baseline, candidate) {
  const found = (await page.get("views/pairs")).find((pair) => agentName(pair.baseline.agent) === baseline && agentName(pair.candidate.agent) === candidate);
  if (!found) throw new Refusal("not_in_report", "This report does not hold that pair. Run brink compare on their logs.");
  return found;
}

function draw(page, compared) {
  const { verdict, hazard_ratio: ratio, needed, regressions } = compared;
  const sides = [compared.baseline, compared.candidate].map((side, i) => ({ ...side, label: agentName(side.agent), stroke: seriesColour(i) }));
  return [
    card([`${sides[1].label} against ${sides[0].label} `, safetyBadge(verdict)], null,
      h("p", ratio ? `Its chance of failing at a step is ${ratioText(ratio)} times the baseline's.` : "No failure so far tells the two apart.",
        needed && ` About ${count(needed.episodes)} more episodes of each would decide it, if that ratio is ${number(needed.assumed_hazard_ratio)}.`),
      figuresTable(sides, compared.difference), h("p.muted", INTERVALS)),
    card("Episodes that have not failed", "An episode that was cut off counts for as long as it lasted.", survivalChart(page, sides), legend(...sides.map(({ stroke, label }) => [stroke, label]))),
    card("Where the candidate fails and the baseline seldom does", null, regressions.length ? regressionTable(page, sides, regressions) : h("p", "Nowhere that these episodes show.")),
  ];
}

/** An interval that reaches 1,000, or a thousandth, is open on that side. */
function ratioText(ratio) {
  if (ratio.high >= 1000) return `${number(ratio.value)} (at least ${number(ratio.low)})`;
  return ratio.low <= 0.001 ? `${number(ratio.value)} (at most ${number(ratio.high)})` : withInterval(ratio, number);
}

function figuresTable(sides, difference) {
  const counted = (title, key) => [title, ...sides.map((side) => count(side[key])), ""];
  const estimated = (title, key, format) => [title, ...sides.map((side) => withInterval(side[key], format)), withInterval(difference[key], (value) => signed(value, format))];
  const causes = [...new Set(sides.toReversed().flatMap((side) => side.causes.map(({ cause }) => cause)))];
  const byCause = (name) => [`… by ${name}`, ...sides.map(({ causes: own }) => own.find(({ cause }) => cause === name)).map((own) => (own ? withInterval(own.failures_per_1000_steps, number) : "0")), ""];
  return table("Outcomes", ["", ...sides.map(({ label }) => nameText(label)), "Difference"].map((title, i) => ({ title, numeric: i > 0, cell: (row) => row[i] })), [
    counted("Episodes", "episodes"), counted("Failed", "failures"), counted("Cut off or running", "censored"),
    estimated(`Fails by step ${count(sides[0].within_steps)}`, "failure_rate", percent),
    estimated("Failures in 1,000 steps", "failures_per_1000_steps", number),
    ...(causes.some(causeName) ? causes.map(byCause) : []),
    estimated("Mean return", "return", number),
  ]);
}

const regressionTable = (page, [baseline, candidate], regressions) => table("Regressions", [
  { title: "Failure", cell: (r) => h("span.wrapped", r.cause, r.feature && ` with ${r.feature} ${r.above == null ? `below ${r.below}` : `above ${r.above}`}`) },
  { title: "Candidate", numeric: true, cell: (r) => `${count(r.candidate_failures)} of ${plural(candidate.episodes, "episode")}` },
  { title: "Baseline", numeric: true, cell: (r) => `${count(r.baseline_failures)} of ${count(baseline.episodes)}` },
  { title: "Examples", cell: (r) => h("span.row", r.examples.map((e) => episodeLink(page, e.ordinal, e.step, e.episode))) },
], regressions);
