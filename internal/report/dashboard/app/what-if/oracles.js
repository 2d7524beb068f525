// Who answers for an edited state: the server or, in a report, what the report holds.
//
// An oracle is { editable, range(feature), ask(state), caveat }. The first `editable` features can be edited, and ask
// resolves to as much of an explanation as it knows. One that can answer nothing has only the caveat, which says why.

import { sentence } from "brink/format.js";

// How far, in standard deviations, a report follows the fit at a step.
const REACH = 0.25;

export async function chooseOracle(page, trace, index, scale) {
  if (page.live) return server(page, trace, index, scale);
  const oracle = page.model.discrete ? nearestNode(trace, index, scale, await page.get("views/map")) : localFit(trace, index, scale);
  if (oracle.ask && page.model.settings.derived) oracle.caveat += " Here a derived feature does not follow the others: edit it too.";
  return oracle;
}

const seenRange = (trace, index, { low, high, deviation }) => (f) => {
  const [from, to] = [Math.min(low[f], trace.values[f][index]), Math.max(high[f], trace.values[f][index])];
  return from < to ? [from, to] : [from - deviation[f], to + deviation[f]];
};

function server(page, trace, index, scale) {
  return {
    editable: page.model.features.length - (page.model.settings.derived?.length ?? 0),
    range: seenRange(trace, index, scale),
    ask: async (state) => (await page.post("explain", { states: [state] })).explanations[0],
  };
}

/** A discrete model answers with the risk of the nearest node, and the map has those. */
function nearestNode(trace, index, scale, { columns, risk, nodes }) {
  if (risk.length < nodes) return { caveat: "The model has more nodes than a report holds. Load the log into a server to edit states." };
  return {
    editable: trace.features.length,
    range: seenRange(trace, index, scale),
    caveat: "A report gives the risk of the nearest logged state, as the model does. A server also gives the direction and the evidence.",
    async ask(state) {
      const distances = risk.map((_, node) => state.reduce((sum, value, f) => sum + ((value - columns[f][node]) / scale.span[f]) ** 2, 0));
      const nearest = distances.reduce((best, distance, node) => (distance < distances[best] ? node : best), 0);
      const familiar = distances[nearest] < 1e-9;
      return { risk: risk[nearest], verdict: familiar ? null : "unfamiliar", warning: familiar ? null : "the log does not hold this state" };
    },
  };
}

/** The forecast at a step is a logistic fit around it, which can be followed a little way. */
function localFit(trace, index, scale) {
  const [risk, steepness] = [trace.risk[index], trace.steepness?.[index]];
  if (!trace.steepness) return { caveat: "It was made with another direction or objective than the forecast's. Load the log into a server to edit states." };
  if (steepness == null) return { caveat: `${sentence(trace.reasons[index])} So the risk has no slope to follow. Choose a riskier step, or load the log into a server.` };
  const logged = trace.values.map((row) => row[index]);
  const direction = trace.direction.map((row) => row[index]);
  return {
    editable: logged.length,
    range: (f) => [-1, 1].map((side) => logged[f] + side * REACH * scale.deviation[f]),
    caveat: "A report does not hold the model, so this is an estimate: it follows the model's own fit at this step, which holds for small changes only. A server answers exactly, for any state.",
    async ask(state) {
      const moved = state.map((value, f) => value - logged[f]);
      if (moved.every((change) => change === 0)) return { risk, direction, verdict: trace.verdicts[index], warning: trace.warnings[index] };
      if (Math.hypot(...moved.map((change, f) => change / scale.deviation[f])) > 2 * REACH) {
        return { risk: null, estimated: true, warning: "this is too far from the logged state for a report to estimate" };
      }
      const odds = (risk / (1 - risk)) * Math.exp(steepness * moved.reduce((sum, change, f) => sum + (direction[f] * change) / scale.span[f], 0));
      return { risk: 1 / (1 + 1 / odds), direction, estimated: true, warning: trace.warnings[index] };
    },
  };
}
