"""Explanations as HTML for a notebook. It needs no script or plotting library, and follows the notebook's theme."""

from __future__ import annotations

from html import escape
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from brink.explanation import Explanation, Explanations

_RED, _BLUE, _AMBER, _PURPLE = "#d1453b", "#3b7dd1", "#d9922e", "#8a63c9"
_COLOURS = {"high": _RED, "raised": _AMBER, "low": _BLUE, "unfamiliar": _PURPLE, "unknown": _PURPLE}
_MOST_BARS = 12
_MOST_COLUMNS = 300


def explanation_html(explanation: Explanation) -> str:
    """Return the verdict, and a bar for each of the weightiest features."""
    e = explanation
    risk = "Risk unknown" if e.risk is None else f"Risk {e.risk:.1%}"
    if e.verdict == "unfamiliar":
        risk = f"Unfamiliar state (a guess at its risk: {e.risk:.1%})"
    elif e.risk is not None:
        risk += f": {e.verdict}"
    colour = _COLOURS.get(e.verdict, _PURPLE)
    parts = [f'<div style="border-left:6px solid {colour};padding-left:8px"><b>{escape(risk)}</b></div>']
    parts += [f"<div>Note: {escape(e.warning)}.</div>"] if e.warning else []
    if e.direction is None:
        parts.append(f"<div>No direction: {escape(e.reason or '')}.</div>")
    else:
        order = np.argsort(-abs(e.direction), kind="stable")[:_MOST_BARS]
        parts += [_bar(e.features[i], e.direction[i]) for i in order]
        parts.append('<div style="opacity:.7">To the right: more of the feature raises the objective.</div>')
    return f'<div style="font-family:sans-serif;max-width:40em;line-height:1.6">{"".join(parts)}</div>'


def _bar(name: str, weight: float) -> str:
    length = 50 * min(abs(weight), 1)
    left, colour = (50, _RED) if weight > 0 else (50 - length, _BLUE)
    return (
        '<div style="display:flex;gap:8px;align-items:center">'
        f'<span style="width:12em;text-align:right;overflow-wrap:anywhere">{escape(name)}</span>'
        '<span style="flex:1">'
        f'<span style="display:block;height:1em;margin-left:{left:.1f}%;width:{length:.1f}%;background:{colour}">'
        f'</span></span><span style="width:3.5em;text-align:right">{weight:+.2f}</span></div>'
    )


def explanations_html(explanations: Explanations) -> str:
    """Return a column for each state in order, or for the worst of each group where there are many."""
    risks = explanations.cautious_risk
    groups = np.array_split(np.arange(len(risks)), min(len(risks), _MOST_COLUMNS)) if len(risks) else []
    columns = []
    for worst in (int(group[risks[group].argmax()]) for group in groups):
        colour, height = _COLOURS.get(explanations[worst].verdict, _PURPLE), 100 * min(risks[worst], 1)
        columns.append(f'<span style="flex:1;min-height:1px;height:{height:.0f}%;background:{colour}"></span>')
    return (
        f'<div style="font-family:sans-serif;max-width:40em"><b>{escape(repr(explanations)[1:-1])}</b>'
        f'<div style="display:flex;align-items:flex-end;height:8em">{"".join(columns)}</div>'
        '<div style="opacity:.7">Risk from 0 to 1, state by state. Purple: unknown or unfamiliar.</div></div>'
    )
