// The overview: every model at a glance, kept up to date.

import { address } from "brink/address.js";
import { fill, h, patch } from "brink/dom.js";
import { compact, count, number, percent, plural } from "brink/format.js";
import { alertTable, noAlerts } from "brink/parts/alerts.js";
import { WHOLE, legend, lines } from "brink/parts/chart.js";
import { damage, forecastLine, stalls } from "brink/parts/health.js";
import { empty } from "brink/parts/states.js";
import { badge, figures, heading, note } from "brink/parts/widgets.js";
import { source } from "brink/source.js";
import { colour } from "brink/theme.js";

const ALERTS = 6;
const RATE_SPAN = 10; // s over which the rate is averaged
const RATE_HISTORY = 120; // s

// Each model's steps by time, since this tab first saw it.
const readings = new Map();

export async function overview(page) {
  const list = h(".stack");
  const cards = new Map();
  const key = (model) => `${model.name} ${model.created}`;

  async function refresh() {
    const keys = page.models.map(key);
    if (!list.childElementCount || String(keys) !== String([...cards.keys()])) {
      const kept = new Map(cards);
      cards.clear();
      for (const model of page.models) cards.set(key(model), kept.get(key(model)) ?? modelCard(page, model));
      fill(list, keys.length ? [...cards.values()].map(({ element }) => element) : welcome());
    }
    // Of many models, only those near the screen are followed.
    const near = (model, i) => (list.isConnected ? isNearScreen(cards.get(key(model)).element) : i < 3);
    await Promise.all(page.models.filter(near).map((model) => cards.get(key(model)).update(model)));
  }

  await refresh();
  page.every(refresh);
  return [heading("Overview", page.live ? "Each model as it learns, and the alerts that it raises." : "The model that this report was made with."), list];
}

function isNearScreen(element) {
  const { top, bottom } = element.getBoundingClientRect();
  return bottom > -innerHeight && top < 2 * innerHeight;
}

const welcome = () =>
  empty("No models yet", "Load a log, or record from a training script. The model appears here as soon as it exists.", h("pre", "brink load lander lander.npz"));

function modelCard(page, { name, created }) {
  const [top, alerts, windowNote] = [h(".stack"), h(".stack"), h("span")];
  const x = { label: "Episode", format: count, incrs: WHOLE };
  const nodes = lines(page, "Nodes by episode", { height: 160, x, y: { format: compact, incrs: WHOLE }, series: [{ label: "Nodes", stroke: colour("series-0"), area: true }] }, [[], []]);
  const kinds = [{ label: "Learned", stroke: colour("series-0") }, { label: page.live ? "Monitored" : "Explained", stroke: colour("risk") }];
  const fatal = lines(page, "Share of fatal episodes by episode", { height: 160, x, y: { format: percent, range: [0, 1] }, series: kinds }, [[], [], []]);
  const rate = page.live && lines(page, "Transitions a second", {
    height: 160, x: { label: "Seconds ago", format: (s) => count(-s), incrs: WHOLE, range: (_, least) => [Math.min(least, -RATE_SPAN), 0] }, y: { format: compact },
    series: [{ label: "Transitions/s", stroke: colour("hops"), area: true }],
  }, [[], []]);
  const titled = (title, key, { element }) => h("div", h("h3", title), element, key);
  const element = h("section.card.model", top, h(".trends",
    titled("Nodes", null, nodes),
    titled(["Fatal episodes", windowNote], legend(...kinds.map(({ stroke, label }) => [stroke, label])), fatal),
    rate && titled("Transitions a second", null, rate)), alerts);

  let growth, grownAt, listed;
  // One part that the server cannot give now leaves the others, and the other models, in sight.
  const attempt = (path, query) => source.get(name, path, query, page.signal).catch((error) => {
    if (!error.code || page.signal.aborted) throw error;
  });
  async function update(model) {
    const version = `${model.generation} ${model.queryable}`;
    const due = version !== grownAt && (model.generation > 0 || !page.live);
    const [grown, recent] = await Promise.all([due && attempt("views/growth"), page.live && attempt("alerts", { limit: ALERTS, kind: "all" })]);
    if (grown) {
      [growth, grownAt] = [grown, version];
      nodes.plot.setData([growth.episodes, growth.nodes]);
      fatal.plot.setData([growth.episodes, growth.fatal_learned ?? [], growth.fatal_monitored ?? []]);
      fill(windowNote, h("span.muted", ` of the last ${count(growth.window)}`));
    }
    const rates = page.live && growth ? measureRate(`${name} ${created}`, growth.steps) : [[], []];
    if (rate) rate.plot.setData(rates);
    patch(top, summary(page, model, rates[1].at(-1)));
    // The alerts hold still under the pointer, so that a click opens the one that was aimed at.
    const held = Boolean(alerts.querySelector("td a:hover"));
    if (recent && !held) listed = recent.alerts;
    if (listed) patch(alerts, alertList(model, listed, held));
  }
  fill(top, h("h2", name));
  return { element, update };
}

/** Notes a model's steps now, and returns its rate by seconds from now. */
function measureRate(key, steps) {
  const now = performance.now() / 1000;
  // The count falls when the server forgets old episodes.
  const kept = (readings.get(key) ?? []).filter((earlier) => earlier.time > now - RATE_HISTORY);
  const since = kept.find((earlier) => earlier.time > now - RATE_SPAN && earlier.steps <= steps && earlier.time < now - 0.5);
  kept.push({ time: now, steps, rate: since ? (steps - since.steps) / (now - since.time) : null });
  readings.set(key, kept);
  return [kept.map(({ time }) => time - now), kept.map(({ rate }) => rate)];
}

function summary(page, model, rate) {
  const { graph, risk, explain } = model.lag;
  const link = (view, text) => h("a.button", { href: address([model.name, view]) }, text);
  return [
    h(".row.apart",
      h(".row", h("h2", model.name), h("span.muted", `${plural(model.features.length, "feature")} · horizon ${count(model.settings.horizon)} · epsilon ${number(model.epsilon)}`),
        model.rebuilding && badge("open", "rebuilding"), model.stale && badge("raised", "stale"), model.stalled?.length > 0 && badge("high", "stalled")),
      h(".row", link("episodes", "Episodes"), link("modes", "Why it fails"))),
    stalls(model),
    damage(model),
    [...model.warnings.filter((text) => !model.damage?.some(({ message }) => text.includes(message))), model.rebuild_error].filter(Boolean).map(note),
    figures(
      ["Transitions learned", count(model.transitions), model.monitored_transitions > 0 && `${count(model.monitored_transitions)} monitored`],
      ["Episodes learned", count(model.episodes), model.episodes > 0 && `${count(model.fatal_episodes)} fatal (${percent(model.fatal_episodes / model.episodes)})`],
      ["Nodes", count(model.nodes)],
      page.live ? ["Ingest rate", count(rate), rate == null ? "measuring…" : "transitions a second"] : ["Edges", count(model.edges)],
      page.live && ["Lag, in writes", count(graph + risk + explain), `graph ${count(graph)} · risk ${count(risk)} · explain ${count(explain)}`]),
    forecastLine(page, model),
  ];
}

function alertList(model, alerts, held) {
  if (!alerts.length) return h("p.muted", noAlerts(model));
  return h("div",
    h(".row.apart", h("h3", "Recent alerts", h("span.muted", { role: "status" }, held ? " held while you point at one" : "")), h("a", { href: address([model.name, "alerts"]) }, "All alerts")),
    alertTable("Recent alerts", model, alerts));
}
