// Who answers for an edited state: the server or, in a report, the answers that the report holds.
//
// An oracle is { features, range(feature), stops(feature), alone, ask(state), caveat }. It lists the features that can be
// edited. Where it has stops, a feature takes only those values, and where alone is set only one feature at a time differs
// from the log. ask resolves to as much of an explanation as it knows. One that can answer nothing has only the caveat.

import { getTrace } from "brink/episode/episode.js";
import { breakdownAt } from "brink/episode/step.js";

export const loggedWidth = ({ model }) => model.features.length - (model.settings.derived?.length ?? 0);

export const stateAt = (page, trace, index) => trace.values.slice(0, loggedWidth(page)).map((row) => row[index]);

export const chooseOracle = (page, trace, index) => (page.live ? server(page, trace, index) : report(page, trace, index));

async function server(page, trace, index) {
  const [{ low, high, deviation }, past] = await Promise.all([page.get("views/scale"), pastOf(page, trace, index, page.model.settings.history ?? 0)]);
  return {
    features: trace.order.filter((f) => f < loggedWidth(page)),
    range(f) {
      const [from, to] = [Math.min(low[f], trace.values[f][index]), Math.max(high[f], trace.values[f][index])];
      return from < to ? [from, to] : [from - deviation[f], to + deviation[f]];
    },
    caveat: past.length > 0 && "The steps before this one stay as they were logged.",
    ask: async (state) => (await page.post("explain", { states: [...past, state], consecutive: past.length > 0 })).explanations.at(-1),
  };
}

/** Up to so many states that lead to a step without a gap, oldest first. */
async function pastOf(page, trace, index, wanted) {
  let first = index;
  while (first > 0 && index - first < wanted && trace.steps[first - 1] === trace.steps[first] - 1) first--;
  const past = trace.steps.slice(first, index).map((_, i) => stateAt(page, trace, first + i));
  if (past.length === wanted || first > 0 || trace.steps[0] <= trace.episode.first_step) return past;
  const earlier = await getTrace(page, trace.episode.ordinal, trace.steps[0] - 1);
  const last = earlier.steps.indexOf(trace.steps[0] - 1);
  return last < 0 ? past : [...(await pastOf(page, earlier, last, wanted - past.length - 1)), stateAt(page, earlier, last), ...past];
}

/** A report holds the forecast's own answers for some steps, with one feature changed at a time. */
function report(page, trace, index) {
  const sweeps = new Map(trace.sweeps?.filter(({ step }) => step === trace.steps[index]).map((sweep) => [sweep.feature, sweep]));
  if (!sweeps.size) return { caveat: "A report holds answers for a few steps of an episode, where its risk rises. A server answers for any state." };
  const logged = stateAt(page, trace, index);
  return {
    features: trace.order.filter((f) => sweeps.has(f)),
    stops: (f) => sweeps.get(f).values,
    alone: true,
    caveat: "A report holds the forecast's own risks for the weightiest features, changed one at a time. A server answers for any state.",
    async ask(state) {
      const changed = [...state.keys()].filter((f) => state[f] !== logged[f]);
      if (!changed.length) {
        const direction = trace.direction.map((row) => row[index]);
        return { risk: trace.risk[index], verdict: trace.verdicts[index], warning: trace.warnings[index], doubt: trace.doubt[index], forecast: trace.forecast, direction, ...breakdownAt(trace, index) };
      }
      const sweep = changed.length === 1 && sweeps.get(changed[0]);
      const at = sweep ? sweep.values.indexOf(state[changed[0]]) : -1;
      if (at < 0) return { risk: null, warning: "this report holds no answer for this state" };
      return { risk: sweep.risk[at], verdict: sweep.verdicts[at], warning: sweep.warnings[at], forecast: trace.forecast };
    },
  };
}
