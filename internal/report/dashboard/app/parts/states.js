// What stands in for a view that has nothing to show, or nothing yet.

import { h } from "brink/dom.js";
import { sentence } from "brink/format.js";
import { REFRESH } from "brink/page.js";

export const loading = (text = "Loading…") => h(".state.loading", { role: "status" }, h("span.spinner"), h("p", text));

/** Says why there is nothing, and what to do about it. A string becomes a paragraph. */
export const empty = (title, ...advice) => h(".state", h("h2", title), advice.map((part) => (typeof part === "string" ? h("p", part) : part)));

const TITLES = {
  empty_model: "The model has learned nothing yet",
  not_found: "Not found",
  not_in_report: "Not in this report",
  trimmed: "No longer in the log",
  unavailable: "Not ready yet",
};

const PASSING = ["unreachable", "unavailable", "overloaded", "empty_model"];

/** Says what went wrong. After an error that passes it calls again, unless the reader has left the page by then. */
export function failure(error, page, again) {
  if (error.name === "AbortError") return null;
  if (PASSING.includes(error.code)) setTimeout(() => page.signal.aborted || again(), REFRESH);
  if (error.code === "unreachable") return empty("The server does not answer", "Check that it is running. This page tries again by itself.");
  if (!error.code) console.error(error);
  return empty(TITLES[error.code] ?? "This could not be shown", sentence(error.message));
}
