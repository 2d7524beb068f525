// Asks for a token, on a server that needs one.

import { h } from "brink/dom.js";
import { source } from "brink/source.js";

export function signIn(refusal, then) {
  const problem = source.token && (refusal.code === "forbidden" ? "This token lacks the right to read." : "The server does not know this token.");
  source.token = null;
  // A header can hold no other characters.
  const input = h("input", { type: "password", required: true, autocomplete: "current-password", pattern: "\\s*([Bb]earer +)?[!-~]+\\s*" });
  const onsubmit = (event) => {
    event.preventDefault();
    source.token = input.value.trim().replace(/^bearer +/i, "");
    then();
  };
  requestAnimationFrame(() => input.focus());
  return h("form.card.sign-in", { onsubmit },
    h("h1", "Sign in"),
    h("p.muted", "This server needs one of its read or admin tokens. It is kept until you close this tab."),
    h("label.field", "Token", input),
    problem && h("p.problem", { role: "alert" }, problem),
    h("button.primary", "Sign in"));
}
