"""Explanations as HTML for a notebook. It needs no script or plotting library, and follows the notebook's theme."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from html import escape
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from brink.explanation import Explanation, Explanations

_RAISES, _LOWERS = "#3b7dd1", "#d1453b"  # as in the dashboard
_VERDICTS = {"high": "#d1453b", "raised": "#d9922e", "low": "#3a9a5c"}
_UNSURE = "#8a63c9"
_MOST_COLUMNS = 300


def explanation_html(explanation: Explanation) -> str:
    """Return the verdict, the risk by cause and horizon, a bar for each top feature, and the nearest failures."""
    e = explanation
    if e.risk is None:
        headline = "Risk unknown"
    elif e.verdict == "unfamiliar":
        headline = f"Unfamiliar state (a guess at its risk: {e.risk:.1%})"
    else:
        headline = f"Risk {e.risk:.1%}: {e.verdict}"
    if e.doubt is not None:
        headline += f" (doubt {e.doubt:.1%})"
    colour = _VERDICTS.get(e.verdict, _UNSURE)
    parts = [f'<div style="border-left:6px solid {colour};padding-left:8px"><b>{escape(headline)}</b></div>']
    notes = [e.warning, e.stale_reason if e.stale else None]
    parts += [f"<div>Note: {escape(note)}.</div>" for note in notes if note]
    if len(e.risk_by_cause) > 1:
        causes = sorted(e.risk_by_cause.items(), key=lambda item: -item[1])
        parts.append(f"<div>By cause: {escape(', '.join(f'{name} {risk:.1%}' for name, risk in causes))}.</div>")
    if e.risk_by_horizon:
        parts.append(_curve(e.risk_by_horizon, colour))
    parts.append(f"<div>No direction: {escape(e.reason or '')}.</div>" if e.direction is None else _feature_table(e))
    if e.groups:
        shares = ("{name} {share:.0%}".format_map(group) for group in e.groups[:10])
        parts.append(f"<div>Shares of the direction: {escape(', '.join(shares))}.</div>")
    if e.similar_failures:
        failures = ("episode {episode}, step {step}".format_map(failure) for failure in e.similar_failures)
        parts.append(_faint(f"Nearest states before logged failures: {'; '.join(failures)}."))
    if e.forecast:
        parts.append(_faint(f"Novelty {e.novelty:.2g}, of which up to 1 is familiar. Forecast {e.forecast}."))
    return _frame(parts)


def _curve(risks: Mapping[int, float], colour: str) -> str:
    columns, labels = "", ""
    for horizon, risk in risks.items():
        style = f"flex:1;min-height:1px;height:{100 * risk:.0f}%;background:{colour}"
        columns += f'<span title="within {horizon:d} steps: {risk:.3f}" style="{style}"></span>'
        labels += f'<span style="flex:1">{horizon:d}</span>'
    return (
        f'<div style="display:flex;gap:2px;align-items:flex-end;height:3em;background:#8882">{columns}</div>'
        f'<div style="display:flex;gap:2px;text-align:center;font-size:75%;opacity:.7">{labels}</div>'
        + _faint("Risk from 0 to 1, by the number of steps ahead.")
    )


def _feature_table(e: Explanation) -> str:
    heads = ["Feature", "Value", f"More of it lowers | raises {e.objective}", "Weight", "To halve the risk"]
    cells = [_faint(head, "center" if at == 2 else "right") for at, head in enumerate(heads)]
    cells += [cell for feature in e.top_features for cell in _feature_cells(feature)]
    grid = "display:grid;grid-template-columns:auto auto minmax(14em,1fr) auto auto;gap:0 1em;align-items:center"
    return f'<div style="{grid};text-align:right;overflow-wrap:anywhere">{"".join(cells)}</div>'


def _feature_cells(feature: Mapping[str, Any]) -> list[str]:
    name, weight, change = escape(feature["name"]), feature["weight"], feature["change_to_halve_risk"]
    length = 50 * min(abs(weight), 1)
    left, colour = (50, _RAISES) if weight > 0 else (50 - length, _LOWERS)
    contents = [
        f"<b>{name}</b> (actionable)" if feature["actionable"] else name,
        f"{feature['value']:.3g}",
        f'<div style="height:1em;margin-left:{left:.1f}%;width:{length:.1f}%;background:{colour}"></div>',
        f"{weight:+.2f}",
        "" if change is None else f"{change:+.2g}",
    ]
    return [f"<div>{content}</div>" for content in contents]


def explanations_html(explanations: Explanations) -> str:
    """Return a column for each state in order, or for the worst of each group where there are many."""
    risks = explanations.cautious_risk
    groups = np.array_split(np.arange(len(risks)), min(len(risks), _MOST_COLUMNS)) if len(risks) else []
    columns = []
    for worst in (int(group[risks[group].argmax()]) for group in groups):
        colour, height = _VERDICTS.get(explanations[worst].verdict, _UNSURE), 100 * min(risks[worst], 1)
        style = f"flex:1;min-height:2px;height:{height:.0f}%;background:{colour}"
        columns.append(f'<span title="state {worst}: {risks[worst]:.3f}" style="{style}"></span>')
    plot = "display:flex;align-items:flex-end;height:8em;background:#8882"
    return _frame(
        [
            f"<b>{escape(repr(explanations)[1:-1])}</b>",
            f'<div style="{plot}">{"".join(columns)}</div>',
            _faint("Risk from 0 to 1, state by state. Purple: unknown or unfamiliar."),
        ]
    )


def evaluation_html(report: Mapping[str, Any]) -> str:
    """Return the scores, and for each band of risk how often a failure followed."""
    low, high = report.get("average_precision_interval") or (math.nan, math.nan)
    scores = (
        f"Average precision {report['average_precision']:.3f} ({low:.3f} to {high:.3f}), AUROC {report['auroc']:.3f}"
    )
    held = "on {episodes:,} held-out episodes, {episodes_with_failure:,} with a failure".format_map(report["held_out"])
    parts = [f"<b>{escape(scores)}</b>", _faint(f"For a failure within {report['horizon']} steps, {held}.")]
    rows = [
        (f"{band['from']:.0%} to {band['to']:.0%}", band["observed"], f"{band['observed']:.1%} of {band['states']:,}")
        for band in report["calibration"]
        if band["states"]
    ]
    parts += [_bars(("Risk", "A failure followed", ""), rows)]
    return _frame(parts + [f"<div>Note: {escape(note)}.</div>" for note in report.get("warnings") or ()])


def comparison_html(compared: Mapping[str, Any]) -> str:
    """Return the verdict, and a bar for each agent's failure rate."""
    old, new = compared["baseline"], compared["candidate"]
    parts = [f"<b>{escape(new['agent'])} against {escape(old['agent'])}: {compared['verdict']}</b>"]
    if needed := compared["needed"]:
        parts.append(_faint(f"About {needed['episodes']:,} more episodes of each would decide it."))
    rates = [(side["agent"], side["failure_rate"]) for side in (old, new)]
    rows = [(name, rate["value"], "{value:.1%} ({low:.1%} to {high:.1%})".format_map(rate)) for name, rate in rates]
    return _frame([*parts, _bars(("Agent", f"Fails by step {old['within_steps']:,}", ""), rows)])


def modes_html(found: Mapping[str, Any]) -> str:
    """Return a bar for each mode's share of the failures, with the features that push it."""
    rows = []
    for mode in found["modes"]:
        pushes = (f"{'more' if f['weight'] > 0 else 'less'} {f['name']}" for f in mode["top_features"][:3])
        rows.append((f"{mode['cause']}: {', '.join(pushes)}", mode["share"], f"{mode['episodes']:,}"))
    title = f"<b>{found['fatal_episodes']:,} fatal episodes, by what raises the risk before them</b>"
    return _frame([title, _bars(("Mode", "Share", "Episodes"), rows)])


def page_html(page: str) -> str:
    """Return a whole page in a frame, whose scripts cannot reach the notebook."""
    style = "width:100%;height:50em;border:0"
    return f'<iframe title="Brink" sandbox="allow-scripts" style="{style}" srcdoc="{escape(page)}"></iframe>'


def _bars(heads: tuple[str, str, str], rows: Sequence[tuple[str, float, str]]) -> str:
    cells = list(map(_faint, heads))
    for label, share, figure in rows:
        bar = f'<div style="height:1em;width:{100 * share:.1f}%;min-width:1px;background:{_VERDICTS["high"]}"></div>'
        cells += (
            f"<div>{escape(label)}</div>",
            f'<div style="background:#8882">{bar}</div>',
            f"<div>{escape(figure)}</div>",
        )
    grid = "display:grid;grid-template-columns:auto minmax(12em,1fr) auto;gap:0 1em;align-items:center"
    return f'<div style="{grid};overflow-wrap:anywhere">{"".join(cells)}</div>'


def _faint(text: str, align: str = "left") -> str:
    return f'<div style="opacity:.7;text-align:{align}">{escape(text)}</div>'


def _frame(parts: list[str]) -> str:
    """The classes keep a notebook from typesetting a name that holds dollar signs."""
    style = "font-family:sans-serif;max-width:50em;line-height:1.6"
    return f'<div class="tex2jax_ignore mathjax_ignore" style="{style}">{"".join(parts)}</div>'
