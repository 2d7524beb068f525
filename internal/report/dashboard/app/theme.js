// Light or dark, and the colours that canvases take from the style sheet.

const KEY = "brink.theme";
const system = matchMedia("(prefers-color-scheme: dark)");
const root = document.documentElement;
let redraw;

// A sandboxed frame, in which a report may be shown, refuses all storage.
const storage = (() => {
  try {
    return localStorage;
  } catch {
    return {};
  }
})();

function apply() {
  root.dataset.theme = storage[KEY] ?? (system.matches ? "dark" : "light");
}

export function startTheme(onChange) {
  redraw = () => (apply(), onChange());
  system.addEventListener("change", redraw);
  apply();
}

export function toggleTheme() {
  const wanted = root.dataset.theme === "dark" ? "light" : "dark";
  if ((wanted === "dark") === system.matches) delete storage[KEY];
  else storage[KEY] = wanted;
  redraw();
}

/** A colour of styles/base.css as #rrggbb, such as colour("risk"). */
export const colour = (name) => getComputedStyle(root).getPropertyValue(`--${name}`).trim();

/** The colour of the i-th of several things, such as agents. */
export const seriesColour = (i) => colour(`series-${i % 8}`);

/** A function from 0..1 to [r, g, b], through the named colours. */
export function ramp(...names) {
  const stops = names.map((name) => [1, 3, 5].map((at) => parseInt(colour(name).slice(at, at + 2), 16)));
  return (share) => {
    const at = Math.min(Math.max(share, 0), 1) * (stops.length - 1);
    const i = Math.min(Math.floor(at), stops.length - 2);
    return stops[i].map((from, c) => Math.round(from + (stops[i + 1][c] - from) * (at - i)));
  };
}
