// What if: edit a logged state, and see the answer change.

import { fill, h, patch } from "brink/dom.js";
import { getTrace, indexOf } from "brink/episode/episode.js";
import { MAX_ROWS } from "brink/episode/picture.js";
import { count, number, percent } from "brink/format.js";
import { latest } from "brink/page.js";
import { advice, answeredBy, breakdown, paperFigures, resembles, verdict } from "brink/parts/answer.js";
import { episodeChoice, offeredEpisodes } from "brink/parts/episode-choice.js";
import { empty, failure } from "brink/parts/states.js";
import { actionableMark, bars, card, episodeLink, heading, nameText, note } from "brink/parts/widgets.js";
import { registerView } from "brink/registry.js";
import { chooseOracle, loggedWidth, stateAt } from "brink/what-if/oracles.js";

registerView({ id: "what-if", title: "What if", order: 60, render });

const LEAD = "Edit a logged state, and see how the risk and its direction change.";

async function render(page) {
  const offered = await offeredEpisodes(page);
  const ordinal = page.parameters.episode ?? offered[0]?.ordinal;
  if (ordinal == null) return [heading("What if", LEAD), empty("No state to start from", "This view starts from a step of a recorded episode, and there is none yet.")];
  const trace = await getTrace(page, ordinal, page.parameters.step);
  const held = [...new Set(trace.sweeps?.map(({ step }) => step))];
  const index = indexOf(trace, page.parameters.step ?? held.at(-1));
  const step = trace.steps[index];
  const oracle = await chooseOracle(page, trace, index);
  const go = (parameters) => (location.hash = page.link(["what-if"], parameters));
  const top = heading("What if", LEAD,
    episodeChoice("Episode", offered, trace.episode, (episode) => go({ episode })),
    h("label.field", "Step", h("input.short", { type: "number", name: "step", value: step, min: trace.episode.first_step, max: trace.episode.last_step, onchange: (event) => go({ episode: ordinal, step: event.target.value }) })));
  const heldSteps = held.length > 0 && h("p.row", "This report can answer at step", held.map((at) => h("a", { href: page.link(["what-if"], { episode: ordinal, step: at }) }, count(at))));
  if (!oracle.ask) return [top, empty("This report cannot answer here", oracle.caveat, heldSteps)];

  const logged = stateAt(page, trace, index);
  const given = page.parameters.state?.split(",").map(Number);
  const state = given?.length === logged.length && given.every(Number.isFinite) ? given : [...logged];
  const before = await oracle.ask(logged);
  const result = h("section.card.answer", { "aria-label": "The answer" });
  const announcement = h(".unseen", { role: "status" });
  const show = (answer) => {
    patch(result, describe(page, trace, answer, before, state.some((value, f) => value !== logged[f])));
    announcement.textContent = `Risk ${percent(answer.risk)}`;
  };
  const ask = latest(() => oracle.ask([...state]).then(show, (error) => fill(result, failure(error, page, ask))));
  const rows = oracle.features.slice(0, MAX_ROWS).map((f, own) =>
    editor(trace.features[f], trace.actionable[f], logged[f], state[f], oracle.stops ? among(oracle.stops(f)) : between(oracle.range(f)), (value) => {
      if (oracle.alone && value !== logged[f]) rows.forEach((row, other) => other !== own && row.reset());
      state[f] = value;
      page.remember({ episode: ordinal, step, state: state.join(",") });
      ask();
    }));
  await ask();

  return [top, oracle.caveat && note(oracle.caveat), heldSteps, h(".with-aside.what-if",
    card(null, null,
      h(".row.apart", h("h2", "From ", episodeLink(page, ordinal, step, `episode ${trace.episode.episode}, step ${count(step)}`)),
        h("button", { onclick: () => rows.forEach((row) => row.reset()) }, "Reset")),
      h(".editors", rows.map((row) => row.element)),
      rows.length < logged.length && h("p.muted", `The ${count(rows.length)} weightiest of ${count(logged.length)} features. The others stay as logged.`)),
    result), announcement];
}

// A track says how a slider's places and a feature's values go together.

function between([low, high]) {
  const step = 10 ** Math.floor(Math.log10((high - low) / 100));
  const short = (x) => Number((Math.round(x / step) * step).toPrecision(12));
  return { limits: { min: short(low), max: short(high), step }, valueAt: (place) => place, placeOf: (value) => value };
}

const among = (stops) => ({ limits: { min: 0, max: stops.length - 1, step: 1 }, valueAt: (place) => stops[place], placeOf: (value) => stops.indexOf(value), fixed: true });

/** A slider and a box for one value. */
function editor(name, actionable, logged, value, track, onChange) {
  const slider = h("input", { type: "range", ...track.limits, "aria-label": `${name}, slider`, oninput: () => set(track.valueAt(slider.valueAsNumber)) });
  const box = h("input.short", { type: "number", step: "any", readonly: track.fixed, "aria-label": name, oninput: () => Number.isFinite(box.valueAsNumber) && set(box.valueAsNumber, true) });
  const was = h("span.muted.was");
  const element = h(".editor", h("span.name", { title: name }, actionable && actionableMark(), nameText(name)), slider, box, was);
  function display(to, typed) {
    slider.value = track.placeOf(to);
    slider.ariaValueText = to;
    if (!typed) box.value = to === logged ? Number(to.toPrecision(4)) : to;
    element.classList.toggle("edited", to !== logged);
    fill(was, to !== logged && `was ${number(logged)}`);
  }
  function set(to, typed) {
    display(to, typed);
    onChange(to);
  }
  display(value);
  return { element, reset: () => set(logged) };
}

function describe(page, trace, answer, before, edited) {
  const halving = answer.top_features?.find((feature) => feature.change_to_halve_risk != null && trace.features.indexOf(feature.name) < loggedWidth(page));
  return [
    h(".row.apart", h("h2", edited ? "Edited state" : "As logged"), edited && h("span.muted", `${percent(before.risk)} as logged`)),
    verdict(answer.risk, answer.verdict, answer.doubt),
    advice({ risk: answer.risk, searched: Boolean(answer.top_features), among: "one of these controls", warning: answer.warning, reason: answer.reason, feature: halving?.name, change: halving?.change_to_halve_risk }),
    breakdown(page, answer),
    answer.direction !== undefined && h(".many-bars", bars(trace.order.slice(0, MAX_ROWS).map((f) => ({ name: trace.features[f], actionable: trace.actionable[f], weight: answer.direction?.[f] })))),
    answer.similar_failures && resembles(page, answer.similar_failures),
    paperFigures(answer.hops_to_risk),
    answeredBy(answer.forecast),
  ];
}
