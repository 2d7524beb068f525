// Charts: uPlot in the app's colours, as wide as its place.

import { h } from "brink/dom.js";
import { number } from "brink/format.js";
import { swatch } from "brink/parts/widgets.js";
import { colour } from "brink/theme.js";
import uPlot from "brink/vendor/uplot/uPlot.esm.js";

export { uPlot };
export const FONT = "system-ui, sans-serif";
export const WHOLE = [1, 10, 100, 1e3, 1e4, 1e5, 1e6, 1e7].flatMap((power) => [power, 2 * power, 5 * power]);

/** An axis whose ticks are written by format. The rest are uPlot's options. */
export function axis({ format = number, ...options } = {}) {
  return {
    stroke: colour("muted"), font: `11px ${FONT}`, labelFont: `12px ${FONT}`, labelSize: 18, gap: 4,
    grid: { stroke: colour("grid"), width: 1 }, ticks: { show: false },
    values: (_, ticks) => ticks.map(format),
    ...options,
  };
}

/**
 * Returns { element, plot } for uPlot's options and data. label says what it shows, for a screen reader.
 * It lasts until the reader leaves, or the element is taken off the page.
 */
export function chart(page, label, options, data) {
  const element = h(".chart", { role: "img", "aria-label": label });
  const plot = new uPlot({ width: 600, legend: { show: false }, padding: [10, 16, 0, 0], ...options }, data, element);
  let placed = false;
  const observer = new ResizeObserver(([{ contentRect }]) => {
    const width = Math.floor(contentRect.width);
    if (placed && !element.isConnected) return close();
    placed = element.isConnected;
    if (width > 0 && width !== plot.width) requestAnimationFrame(() => plot.setSize({ width, height: plot.height }));
  });
  observer.observe(element);
  page.onLeave(close);
  function close() {
    page.signal.removeEventListener("abort", close);
    observer.disconnect();
    plot.destroy();
  }
  return { element, plot };
}

/** A box that follows the pointer over a plot. describe(plot) returns its content, or null. */
export function tooltip(describe) {
  const box = h(".tooltip", { hidden: true });
  return { hooks: {
    init: (plot) => plot.over.append(box),
    setCursor: (plot) => {
      const { left, top } = plot.cursor;
      const content = left >= 0 && describe(plot);
      box.hidden = !content;
      if (!content) return;
      box.replaceChildren(...content);
      const x = left > plot.over.clientWidth / 2 ? left - box.offsetWidth - 12 : left + 12;
      box.style.translate = `${x}px ${Math.max(0, Math.min(top, plot.over.clientHeight - box.offsetHeight))}px`;
    },
  } };
}

/**
 * Lines over one x axis. data is [xs, ...ys]; each of series is { label, stroke, area } and any of uPlot's options.
 * x and y are { label, format, range } and any of an axis's options.
 */
export function lines(page, label, { x = {}, y = {}, series, height = 200, hooks = {} }, data) {
  const [formatX, formatY] = [x.format ?? number, y.format ?? number];
  const describe = ({ cursor: { idx }, data: shown }) => idx != null && [
    h(".muted", `${x.label ?? ""} ${formatX(shown[0][idx])}`),
    ...series.map((each, i) => shown[i + 1][idx] != null && h("div", swatch(each.stroke), each.label, h("b", formatY(shown[i + 1][idx])))).filter(Boolean),
  ];
  return chart(page, label, {
    height, hooks,
    cursor: { y: false, drag: { x: false } },
    scales: { x: { time: false, ...(x.range && { range: x.range }) }, y: { range: y.range ?? ((_, __, most) => [0, most * 1.08 || 1]) } },
    axes: [axis({ size: 24, grid: { show: false }, ...x }), axis({ size: 46, space: 32, ...y })],
    series: [{}, ...series.map(({ area, ...each }) => ({ width: 2, points: { show: false }, fill: area ? `${each.stroke}22` : undefined, ...each }))],
    plugins: [tooltip(describe)],
  }, data);
}

/** Names the colours of a chart: each is [colour, text]. */
export const legend = (...entries) => h(".legend", entries.filter(Boolean).map(([background, text]) => h("span", swatch(background), text)));

/** A scale of colours between two words. */
export const colourScale = (low, names, high) =>
  h("span.colour-scale", low, h("span", { style: { background: `linear-gradient(90deg, ${names.map(colour)})` } }), high);
