// How far to trust the model: its evaluation on episodes that it has not learned.

import { h } from "brink/dom.js";
import { agentName, count, fixed, percent, plural, precise, sentence } from "brink/format.js";
import { axis, chart, legend, tooltip } from "brink/parts/chart.js";
import { dated } from "brink/parts/dated.js";
import { empty } from "brink/parts/states.js";
import { card, figures, heading, nameText, note, onRequest, table } from "brink/parts/widgets.js";
import { registerView } from "brink/registry.js";
import { colour } from "brink/theme.js";

registerView({ id: "trust", title: "Trust", order: 50, render: (page) => [
  heading("How far to trust the model", "Whether its risks come true, and how early it warns, in episodes that it had not learned.",
    page.live && h("label.field", "Steps of warning needed", h("input.short", {
      type: "number", name: "lead", min: 1, value: page.parameters.lead, onchange: (event) => (location.hash = page.link(["trust"], { lead: event.target.value })),
    }))),
  dated(page, "views/trust", "Scoring the forecast on episodes that it has not learned…", (answer) => draw(page, answer), { lead: page.parameters.lead }),
  liveAlerts(page.model.agents.filter((a) => a.episodes_with_failure + a.episodes_without_failure > 0)),
] });

const interval = (ends, format) => ends && `${format(ends[0])} to ${format(ends[1])}`;
const outOf = (share) => (share ? `${count(share.count)} of ${count(share.of)}` : "–");
const lead = (steps) => (steps ? plural(Math.round(steps.median), "step") : "–");

function draw(page, trust) {
  const { report } = trust;
  if (!report) return empty("Nothing to judge the model by yet", sentence(trust.reason));
  const { alerts, held_out: held } = report;
  const rate = (label, share, of) => [label, percent(share?.rate), share && `${outOf(share)} ${of}; 95% interval ${interval(share.interval, percent)}`];
  return [
    card(null, null, figures(
      ["Average precision", fixed(report.average_precision), `${percent(held.states_before_failure / (held.states - held.unseen_states))} of states precede a failure`],
      ["Log loss", precise(report.log_loss), report.log_loss != null && `a constant risk gives ${precise(report.constant_log_loss)}`],
      rate("Failures warned of", alerts?.warned, "failures"),
      ["Median lead time", lead(alerts?.lead_steps), alerts?.lead_steps && `half are from ${interval([alerts.lead_steps.lower_quartile, alerts.lead_steps.upper_quartile], count)} steps`],
      rate("False alarms", alerts?.false_alarms, "other episodes"),
    ), h("p.muted.basis", basis(trust))),
    report.warnings.map(note),
    report.lead && leadCard(report.lead),
    report.horizons.some((a) => a.warned) && card("Choosing a horizon", "The failures warned of, and their median lead, at each horizon and rate of false alarms.", horizonTable(report)),
    h(".columns",
      card("Calibration", `Of the states given a risk, the share that a failure followed within ${plural(report.horizon, "step")}.`, calibrationChart(page, report.calibration)),
      card("Calibration by band", "A band that few episodes reach says little.", calibrationTable(report.calibration))),
    report.causes?.length > 1 && card("By cause", "How well the risk of each cause finds the states before a failure of that cause.", byCause(report.causes)),
    h(".columns",
      card("By whole episodes", null, figures(
        ["Early AUROC", fixed(report.early.auroc), `from the first ${plural(report.early.steps, "step")}`],
        ["Balanced accuracy", fixed(alerts?.balanced_accuracy)],
        ["Detection time", percent(alerts?.detection_time), "of a failing episode"]),
        onRequest("Beside the paper's scores", h("p.muted", "How well each puts states before a failure above the rest, with 95% intervals."), scores(report))),
      card("Warnings for each agent", alerts ? `At one threshold for all, ${percent(alerts.threshold)}, set for ${percent(alerts.asked_false_alarm_rate)} false alarms.` : null, byAgent(report.agents))),
  ];
}

const leadCard = (choice) => card(`To warn ${plural(choice.steps, "step")} ahead`, choice.met ? null : "No setting warns of 9 failures in 10 that early. This is the closest.", figures(
  ["Horizon", count(choice.horizon)], ["False-alarm rate", percent(choice.asked_false_alarm_rate), `a threshold near ${percent(choice.threshold)}`],
  ["Warned in time", percent(choice.warned_in_time.rate), `${outOf(choice.warned_in_time)} failures`], ["False alarms", percent(choice.false_alarms?.rate), `${outOf(choice.false_alarms)} other episodes`]));

function horizonTable({ horizons: all, horizon: own }) {
  const distinct = (key) => [...new Set(all.map((a) => a[key]))].sort((a, b) => a - b);
  const cell = (rate) => (horizon) => {
    const found = all.find((a) => a.horizon === horizon && a.asked_false_alarm_rate === rate);
    return found ? [percent(found.warned.rate), h("small.muted", ` ${lead(found.lead_steps)}`)] : "–";
  };
  return table("Warnings by horizon", [
    { title: "Horizon", cell: (horizon) => (horizon === own ? h("b", `${count(horizon)} (the model's)`) : count(horizon)) },
    ...distinct("asked_false_alarm_rate").map((rate) => ({ title: `${percent(rate)} false alarms`, numeric: true, cell: cell(rate) })),
  ], distinct("horizon"));
}

function basis({ report, split, copies, older_episodes: older }) {
  const scored = `${plural(report.held_out.episodes, "episode")}, ${count(report.held_out.episodes_with_failure)} of them with a failure`;
  const how = split
    ? `A second model with the same settings learned ${plural(report.learned.episodes, "episode")}, and was scored on another ${scored}.`
    : `The model was scored on ${scored}. It has learned none of them.`;
  const unseen = report.held_out.unseen_states;
  return [how, older > 0 && ` The ${plural(older, "episode")} before those are left out.`, copies > 0 && ` Left out as copies of other episodes: ${count(copies)}.`, unseen > 0 && ` Nobody saw what followed ${plural(unseen, "state")}, so those count neither way.`];
}

function calibrationChart(page, bins) {
  const xs = [-1, ...bins.map((bin) => bin.mean_risk), 2];
  const describe = ({ cursor: { idx } }) => bins[idx - 1] && [
    h("div", "Forecast", h("b", percent(bins[idx - 1].mean_risk))), h("div", "Observed", h("b", percent(bins[idx - 1].observed))),
  ];
  const range = [-0.02, 1.02];
  const { element } = chart(page, "Observed share of failures against forecast risk", {
    height: 290, cursor: { y: false, drag: { x: false } },
    scales: { x: { time: false, range }, y: { range } },
    axes: [axis({ label: "Forecast risk", format: percent, size: 24 }), axis({ label: "Observed", format: percent, size: 44 })],
    series: [{}, { stroke: colour("muted"), dash: [4, 4], points: { show: false } }, { stroke: colour("risk"), width: 2, points: { show: true, size: 8, fill: colour("risk") } }],
    plugins: [tooltip(describe)],
  }, [xs, xs, [null, ...bins.map((bin) => bin.observed), null]]);
  return [element, legend([colour("risk"), "this model"], [colour("muted"), "perfect"])];
}

const calibrationTable = (bins) => table("Calibration", [
  { title: "Risk", cell: (bin) => interval([bin.from, bin.to], percent) },
  { title: "Forecast", numeric: true, cell: (bin) => percent(bin.mean_risk) },
  { title: "Observed", numeric: true, cell: (bin) => percent(bin.observed) },
  { title: "States", numeric: true, cell: (bin) => count(bin.states) },
  { title: "Episodes", numeric: true, cell: (bin) => count(bin.episodes) },
], bins);

const figure = (title, key) => ({ title, cell: ([, score]) => [precise(score[key]), " ", h("small.muted", interval(score[`${key}_interval`], precise))] });

const byCause = (causes) => table("Scores by cause", [
  { title: "Cause", cell: ([name]) => name },
  { title: "Episodes", numeric: true, cell: ([, score]) => count(score.episodes) },
  figure("Average precision", "average_precision"), figure("AUROC", "auroc"),
  { title: "Log loss", numeric: true, cell: ([, score]) => precise(score.log_loss) },
], causes.map((score) => [score.cause, score]));

function scores(report) {
  return table("Scores", [{ title: "Score", cell: ([name]) => name }, figure("Average precision", "average_precision"), figure("AUROC", "auroc")],
    [[h("b", "Forecast"), report], ["Graded risk", report.paper.graded_risk], ["Hops to risk", report.paper.hops_to_risk], ["Risky label", report.paper.risky]]);
}

const byAgent = (agents) => table("Warnings for each agent", [
  { title: "Agent", cell: (a) => nameText(agentName(a.agent)) },
  { title: "Warned of", numeric: true, cell: (a) => outOf(a.warned) },
  { title: "Median lead", numeric: true, cell: (a) => lead(a.lead_steps) },
  { title: "False alarms", numeric: true, cell: (a) => outOf(a.false_alarms) },
], agents);

function liveAlerts(agents) {
  const bases = { agent: "its own episodes", training: "the training log", none: "nothing yet" };
  return agents.length > 0 && card("Live alerts so far", "The alerts that were really raised, by each agent's own threshold and the forecast of the time. Any alert before a failure counts here, so these differ from the replay above.", table("Live alerts", [
    { title: "Agent", cell: (a) => nameText(agentName(a.agent)) },
    { title: "Failures with an alert", numeric: true, cell: (a) => outOf({ count: a.warned, of: a.episodes_with_failure }) },
    { title: "False alarms", numeric: true, cell: (a) => outOf({ count: a.false_alarms, of: a.episodes_without_failure }) },
    { title: "Threshold", numeric: true, cell: (a) => percent(a.threshold) },
    { title: "Calibrated on", cell: (a) => bases[a.calibrated_on] },
  ], agents));
}
