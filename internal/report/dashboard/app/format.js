// Numbers as people read them. A missing one is a dash.

const formatter = (options) => {
  const format = new Intl.NumberFormat("en", { signDisplay: "negative", ...options });
  return (value) => (value == null || Number.isNaN(value) ? "–" : format.format(value).replace(/^-/, "−"));
};

export const count = formatter({ maximumFractionDigits: 0 });
export const compact = formatter({ notation: "compact", maximumSignificantDigits: 3 });
export const fixed = formatter({ minimumFractionDigits: 2, maximumFractionDigits: 2 });
export const precise = formatter({ minimumFractionDigits: 3, maximumFractionDigits: 3 });
const plain = formatter({ maximumSignificantDigits: 3, maximumFractionDigits: 0, roundingPriority: "morePrecision" });
const scientific = formatter({ notation: "scientific", maximumSignificantDigits: 3 });
const wholePercent = formatter({ style: "percent" });
const finePercent = formatter({ style: "percent", maximumFractionDigits: 1 });

export const number = (value) => (value && (Math.abs(value) < 1e-4 || Math.abs(value) >= 1e7) ? scientific : plain)(value);
export const signed = (value, format = number) => (value > 0 && /[1-9]/.test(format(value)) ? "+" : "") + format(value);

/** Never rounds a chance to certainty. */
export function percent(share) {
  if (share > 0 && share < 0.001) return "<0.1%";
  if (share < 1 && share > 0.999) return ">99.9%";
  return (share < 0.1 || share > 0.99 ? finePercent : wholePercent)(share);
}

export const plural = (n, noun) => `${count(n)} ${noun}${n === 1 ? "" : "s"}`;
export const agentName = (name) => name || "(unnamed)";
/** A figure with its interval, from { value, low, high }. */
export const withInterval = (figure, format) => (figure ? `${format(figure.value)} (${format(figure.low)} to ${format(figure.high)})` : "–");
export const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);
export const sentence = (text) => capital(text) + (text.endsWith(".") ? "" : ".");

/** Names the features that stand out in a direction, such as "high x, low vy". Each is { name, weight }. */
export function drivers(features) {
  const leading = features.filter(({ weight }) => Math.abs(weight) >= 0.5).sort((a, b) => Math.abs(b.weight) - Math.abs(a.weight));
  return leading.slice(0, 3).map(({ name, weight }) => `${weight > 0 ? "high" : "low"} ${name}`).join(", ");
}

export function ago(time) {
  const seconds = Math.max(0, (Date.now() - new Date(time)) / 1000);
  const [size, unit] = [[86400, "d"], [3600, "h"], [60, "min"]].find(([least]) => seconds >= least) ?? [1, "s"];
  return `${Math.floor(seconds / size)} ${unit} ago`;
}

/** The cause of a failure, or null for one that was given none. */
export const causeName = (cause) => (cause && cause !== "failure" ? cause : null);
