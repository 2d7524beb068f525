// What surrounds every view: the menu, the choice of model, and the state of the connection.

import { address } from "brink/address.js";
import { fill, h } from "brink/dom.js";
import { sentence } from "brink/format.js";
import { views } from "brink/registry.js";
import { source } from "brink/source.js";
import { toggleTheme } from "brink/theme.js";

const CONNECTIONS = { up: "Live", lost: "Disconnected", down: "Disconnected", denied: "Signed out" };

export class Frame {
  main = h("main", { tabindex: -1 });
  #menu = h("nav", { "aria-label": "Views" });
  #connection = h("span.connection", { role: "status" });
  #banner = h(".banner", { role: "alert" });
  #signOut;
  #drawn; // what the menu was drawn from
  #model;

  constructor(redraw) {
    this.#signOut = h("button.quiet", { hidden: true, onclick: () => ((source.token = null), redraw()) }, "Sign out");
    const icon = h("img", { src: document.querySelector("link[rel=icon]").href, alt: "" });
    document.body.prepend(
      h("button.skip", { onclick: () => this.main.focus() }, "Skip to the content"),
      h("header.side", h("a.brand", { href: "#/" }, icon, "Brink"), this.#menu,
        h(".tools", this.#connection, this.#signOut, h("button.quiet", { onclick: toggleTheme, "aria-label": "Switch between light and dark" }, "◐ Theme"))),
      h(".content", this.#banner, this.main),
    );
  }

  update(page) {
    const names = page.models.map(({ name }) => name);
    this.#model = page.model ?? page.models.find(({ name }) => name === this.#model?.name) ?? page.models[0];
    const view = page.model && views.find(({ id }) => id === (page.view ?? views[0].id));
    document.title = [view?.title ?? "Overview", page.model?.name, "Brink"].filter(Boolean).join(" · ");
    const drawn = JSON.stringify([names, this.#model?.name, page.modelName, view?.id]);
    if (drawn === this.#drawn) return;
    this.#drawn = drawn;

    const item = (href, title, here) => h("a", { href, "aria-current": here && "page" }, title);
    const choose = (event) => (location.hash = address([event.target.value, (view ?? views[0]).id]));
    fill(this.#menu, item("#/", "Overview", !page.modelName), this.#model && [
      names.length > 1
        ? h("select", { "aria-label": "Model", onchange: choose }, names.map((name) => h("option", { selected: name === this.#model.name }, name)))
        : h("span.model-name", { title: this.#model.name }, this.#model.name),
      views.map((each) => item(address([this.#model.name, each.id]), each.title, each === view)),
    ]);
    this.#menu.querySelector("[aria-current]")?.scrollIntoView({ block: "nearest", inline: "center" });
  }

  /** up; lost, under a view that stays; down, with nothing to show; or denied. */
  setConnection(state) {
    this.#connection.dataset.state = source.live ? state : "report";
    setText(this.#connection, source.live ? CONNECTIONS[state] : "Report");
    this.#signOut.hidden = !source.token || state === "denied";
    if (state === "denied") this.update({ models: [] });
    const stale = state === "up" && this.#model?.stale && `“${this.#model.name}” may be out of date. ${sentence(this.#model.stale_reason ?? "")}`;
    setText(this.#banner, state === "lost" ? "The server does not answer. This is the last that it sent. Trying again…" : stale || "");
  }
}

// A screen reader announces every write, even of the same text.
function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}
