// How far to trust the model: its evaluation on episodes that it has not learned.

import { h } from "brink/dom.js";
import { agentName, count, fixed, percent, plural, precise, sentence } from "brink/format.js";
import { axis, chart, legend, tooltip } from "brink/parts/chart.js";
import { dated } from "brink/parts/dated.js";
import { empty } from "brink/parts/states.js";
import { card, figures, heading, note, table } from "brink/parts/widgets.js";
import { registerView } from "brink/registry.js";
import { colour } from "brink/theme.js";

registerView({ id: "trust", title: "Trust", order: 50, render: (page) => [
  heading("How far to trust the model", "Whether its risks come true, and how early it warns, in episodes that it had not learned."),
  dated(page, "views/trust", "Building a second model, and scoring it on episodes that it has not seen…", (answer) => draw(page, answer)),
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
    h(".columns",
      card("Calibration", `Of the states given a risk, the share that a failure followed within ${plural(report.horizon, "step")}.`, calibrationChart(page, report.calibration)),
      card("Calibration by band", "A band that few episodes reach says little.", calibrationTable(report.calibration))),
    report.causes?.length > 1 && card("By cause", "How well the risk of each cause finds the states before a failure of that cause.", byCause(report.causes)),
    h(".columns",
      card("Beside the paper's scores", "How well each puts states before a failure above the rest, with 95% intervals.", scores(report)),
      card("Warnings for each agent", alerts ? `At one threshold for all, ${percent(alerts.threshold)}, set for ${percent(alerts.asked_false_alarm_rate)} false alarms.` : null, byAgent(report.agents))),
  ];
}

function basis({ report, split, copies }) {
  const scored = `${plural(report.held_out.episodes, "episode")}, ${count(report.held_out.episodes_with_failure)} of them with a failure`;
  const how = split
    ? `A second model with the same settings learned ${plural(report.learned.episodes, "episode")}, and was scored on another ${scored}.`
    : `The model was scored on ${scored}. It has learned none of them.`;
  const unseen = report.held_out.unseen_states;
  return [how, copies > 0 && ` Left out as copies of other episodes: ${count(copies)}.`, unseen > 0 && ` Nobody saw what followed ${plural(unseen, "state")}, so those count neither way.`];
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
  { title: "Agent", cell: (a) => agentName(a.agent) },
  { title: "Warned of", numeric: true, cell: (a) => outOf(a.warned) },
  { title: "Median lead", numeric: true, cell: (a) => lead(a.lead_steps) },
  { title: "False alarms", numeric: true, cell: (a) => outOf(a.false_alarms) },
], agents);

function liveAlerts(agents) {
  const bases = { agent: "its own episodes", training: "the training log", none: "nothing yet" };
  return agents.length > 0 && card("Live alerts so far", "Each monitored episode was scored as it arrived, before any of it was learned.", table("Live alerts", [
    { title: "Agent", cell: (a) => agentName(a.agent) },
    { title: "Failures with an alert", numeric: true, cell: (a) => outOf({ count: a.warned, of: a.episodes_with_failure }) },
    { title: "False alarms", numeric: true, cell: (a) => outOf({ count: a.false_alarms, of: a.episodes_without_failure }) },
    { title: "Threshold", numeric: true, cell: (a) => percent(a.threshold) },
    { title: "Calibrated on", cell: (a) => bases[a.calibrated_on] },
  ], agents));
}
