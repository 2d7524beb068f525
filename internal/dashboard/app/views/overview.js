// The overview: every model at a glance.

import { count } from "brink/format.js";
import { card, figures, heading } from "brink/parts/widgets.js";

export function overview(page) {
  return [heading("Overview"), page.models.map((model) => card(model.name, null, figures(["Nodes", count(model.nodes)])))];
}
