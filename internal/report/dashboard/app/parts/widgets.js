// The small pieces that views are made of.

import { h } from "brink/dom.js";
import { fixed, percent, sentence, signed } from "brink/format.js";

/** A view's title, a line that says what it shows, and any controls. */
export const heading = (title, lead, ...controls) =>
  h(".heading", h("div", h("h1", title), lead && h("p.muted", lead)), controls.length > 0 && h(".controls", controls));

export const card = (title, lead, ...content) => h("section.card", title && h("h2", title), lead && h("p.muted", lead), content);

/** A row of figures, each [label, value, detail]. */
export const figures = (...all) =>
  h("dl.figures", all.filter(Boolean).map(([label, value, detail]) => h("div", h("dt", label), h("dd", value), detail && h("dd.detail", detail))));

/** kind is an episode's end, a verdict, or "plain". */
export const badge = (kind, text = kind) => h("span.badge", { "data-kind": kind }, text);

export const note = (text) => h("p.note", typeof text === "string" ? sentence(text) : text);

/** A name that wraps where there is no room, since any part of it may be what tells it from another. */
export const nameText = (text) => h("span.long-name", text);

/** Something that is shown on request. */
export const onRequest = (title, ...content) => h("details", h("summary", title), h(".stack", content));

export const swatch = (background) => h("span.swatch", { style: { background } });

/** Each column is { title, cell(row), numeric }. */
export function table(label, columns, rows) {
  const align = (column) => (column.numeric ? ".numeric" : "");
  return h(".scroll", { role: "region", "aria-label": label, tabindex: 0 }, h("table",
    h("thead", h("tr", columns.map((column) => h(`th${align(column)}`, { scope: "col", "aria-sort": column.sorted }, column.title)))),
    h("tbody", rows.map((row) => h("tr", columns.map((column) => h(`td${align(column)}`, column.cell(row))))))));
}

/** options are [value, text] pairs. */
export const choice = (label, options, chosen, onChoose) =>
  h("label.field", label, h("select", { name: label, "aria-label": label, onchange: (event) => onChoose(event.target.value) },
    options.map(([value, text]) => h("option", { value: String(value), selected: String(value) === String(chosen) }, text))));

/** A share as a short bar with its figure. */
export const meter = (share, background) =>
  h("span.meter", h("span.track", h("span", { style: { width: `${100 * (share ?? 0)}%`, background } })), percent(share));

export const actionableMark = () => h("span.actionable", { title: "Actionable", role: "img", "aria-label": "actionable: " }, "◆");

/** A direction as named bars. Each row is { name, weight, actionable, value }, where value is optional text. */
export function bars(rows, valueTitle = "Value") {
  const valued = rows.some((row) => row.value != null);
  const bar = (weight) => h(weight > 0 ? "span.raises" : "span.lowers", { style: { width: `${50 * Math.abs(weight ?? 0)}%` } });
  return h("table.bars",
    h("thead", h("tr", h("th", "Feature"), valued && h("th.numeric", valueTitle),
      h("th.sides", h("div", h("span", "lowers"), h("span", "raises"))), h("th.weight", h("span.unseen", "Weight")))),
    h("tbody", rows.map(({ name, weight, actionable, value }) => h("tr",
      h("th", { scope: "row", title: name }, actionable && actionableMark(), nameText(name)),
      valued && h("td.numeric", value),
      h("td.bar", h("div", bar(weight))),
      h("td.numeric.muted.weight", signed(weight, fixed))))));
}

/** A link to a step of an episode, or only its text where a report has left the episode out. */
export function episodeLink(page, ordinal, step, ...text) {
  return page.has(`views/episodes/${ordinal}`)
    ? h("a", { href: page.link(["episodes", ordinal], { step }) }, text)
    : h("span", { title: "Left out to keep this report small" }, text);
}
