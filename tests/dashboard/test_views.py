"""Every view on the real lander log, both live and in report.html."""

import json
import re
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from brink_browser import documents, misgrouped
from brink_fixtures import Server, run
from playwright.sync_api import expect

import brink

# Cuts of a training run and of one of its actors, chosen to hold every way to fail.
LANDER, AGENT = (Path(__file__).with_name("logs") / name for name in ("lander.npz", "agent.npz"))
ACTIONABLE = ("--actionable", "y_velocity")
LEARNED = len(np.load(LANDER)["episode_ends"])
# The agent's first fatal episode, and its ordinal among all.
FATAL = int(np.argmax(np.load(AGENT)["episode_ends"] == 1))
ORDINAL = LEARNED + FATAL
STEPS = int(np.load(AGENT)["episode_lengths"][FATAL])


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    run("analyze", LANDER, "--episodes", AGENT, "--out", folder, *ACTIONABLE)
    return folder


@pytest.fixture(scope="module")
def live(tmp_path_factory):
    """A server of its own, since the overview shows every model."""
    server = Server(tmp_path_factory.mktemp("server"))
    try:
        server.start().run("load", "lander", LANDER, "--wait", *ACTIONABLE)
        server.run("load", "lander", AGENT, "--wait", "--mode", "monitor")
        yield server.url
    finally:
        server.kill()


@pytest.fixture(params=["live", "report"])
def home(request):
    return (
        request.getfixturevalue("live") if request.param == "live" else request.getfixturevalue("out") / "report.html"
    )


def percent(text):
    return float(re.search(r"[\d.]+(?=%)", text)[0])


def painted(canvas):
    """Return the number of different colours on a canvas."""
    return canvas.evaluate(
        "c => new Set(new Uint32Array(c.getContext('2d').getImageData(0, 0, c.width, c.height).data.buffer)).size"
    )


@pytest.mark.parametrize(("width", "scheme"), [(1400, "light"), (390, "dark")])
def test_every_view_shows_real_data_and_fits(new_tab, home, width, scheme):
    tab = new_tab(viewport={"width": width, "height": 800}, color_scheme=scheme)
    for address, text in {
        "": "Transitions learned",
        "lander/episodes": "1–50 of",
        f"lander/episodes/{ORDINAL}": "Failures that it resembles",
        "lander/modes": "ways to fail",
        f"lander/map?episode={ORDINAL}": "end of episode",
        "lander/agents": "Mean risk before the end",
        "lander/compare": "Episodes that have not failed",
        "lander/run": "cut into equal stretches",
        "lander/trust": "Median lead time",
        "lander/what-if": "As logged",
    }.items():
        page = tab.open(home, address)
        expect(page.locator("main")).to_contain_text(text)
        assert not re.search(r"NaN|undefined|null|\[object", page.locator("main").inner_text()), address
        page.wait_for_function("() => document.documentElement.scrollWidth <= innerWidth")
        assert all(painted(canvas) > 10 for canvas in page.locator("canvas:visible").all()), address
    assert page.evaluate("document.documentElement.dataset.theme") == scheme


def test_moving_along_an_episode(new_tab, home, out):
    lines = map(json.loads, (out / "steps.jsonl").read_text().splitlines())
    truth = [line for line in lines if line["episode"] == str(FATAL)]
    tab = new_tab()
    page = tab.open(home, f"lander/episodes/{ORDINAL}")
    slider, panel = page.get_by_role("slider", name="Step"), page.get_by_label("The chosen step")

    plot = page.locator(".u-over").first
    plot.hover()
    page.wait_for_url(re.compile(r"step=[1-9]"))
    assert abs(int(slider.get_attribute("aria-valuenow")) - STEPS / 2) <= 2
    page.mouse.move(0, 0)

    for key in ("End", "Shift+ArrowLeft", "ArrowRight"):
        slider.press(key)
    step = truth[STEPS - 9]
    expect(panel.locator("h2")).to_have_text(f"Step {step['step']}")
    assert percent(panel.locator(".verdict").inner_text()) == pytest.approx(100 * step["risk"], abs=0.6)
    # The actionable feature, which is the fourth, leads the rest.
    expect(panel.locator("tbody th").first).to_have_text("◆y_velocity")
    weights = [float(text.replace("−", "-")) for text in panel.locator("td.weight").all_inner_texts()]
    assert weights == pytest.approx([step["direction"][f] for f in (3, 0, 1, 2, 4, 5, 6, 7)], abs=0.011)

    page.wait_for_url(f"**step={step['step']}")
    shared = new_tab().open(home, page.url.split("#/")[1])
    expect(shared.get_by_label("The chosen step").locator("h2")).to_have_text(f"Step {step['step']}")

    resembled = step["similar_failures"][0]
    panel.get_by_role("link", name=f"Episode {resembled['episode']}, step {resembled['step']}").click()
    expect(page.locator("h1")).to_have_text(f"Episode {resembled['episode']} fatal")
    expect(panel.locator("h2")).to_contain_text(f"Step {resembled['step']}")


def test_filtering_and_sorting_episodes(new_tab, home):
    log = np.load(AGENT)
    fatal = np.flatnonzero(log["episode_ends"] == 1)
    page = new_tab().open(home, "lander/episodes")
    page.get_by_label("Agent", exact=True).select_option("agent")
    page.get_by_label("End", exact=True).select_option("fatal")
    # The table is drawn anew, and a click that falls into that is lost.
    expect(page.locator("main")).to_contain_text(f"of {len(fatal)} episodes")
    page.get_by_role("button", name="Steps").click()
    longest_first = sorted(fatal, key=lambda e: (log["episode_lengths"][e], e), reverse=True)
    names = page.locator("tbody td:first-child")
    expect(names).to_have_text([str(e) for e in longest_first[:50]])
    page.wait_for_url("**sort=-steps*")
    page.reload()
    expect(names).to_have_text([str(e) for e in longest_first[:50]])
    page.get_by_role("searchbox").fill("no such name")
    expect(page.locator("main")).to_contain_text("No episode matches")


def test_what_if_gives_the_forecasts_own_risks(new_tab, home, out, live):
    trace = documents(out / "report.html")[f"views/episodes/{ORDINAL}"]
    step = trace["sweeps"][-1]["step"]
    feature = max(range(6), key=lambda f: abs(trace["direction"][f][step]))
    (sweep,) = (s for s in trace["sweeps"] if (s["step"], s["feature"]) == (step, feature))
    safer = 10 - 3 * int(np.sign(trace["direction"][feature][step]))
    state = np.load(AGENT)["observations"][sum(np.load(AGENT)["episode_lengths"][:FATAL] + 1) + step]
    state[feature] = sweep["values"][safer]
    truth = brink.Client(live).model("lander").explain(state).risk

    page = new_tab().open(home, f"lander/what-if?episode={ORDINAL}&step={step}")
    answer, name = page.get_by_label("The answer"), trace["features"][feature]
    before = percent(answer.locator(".verdict").inner_text())
    if home == live:
        page.get_by_role("spinbutton", name=name, exact=True).fill(str(sweep["values"][safer]))
    else:
        page.get_by_role("slider", name=f"{name}, slider", exact=True).fill(str(safer))
    expect(answer.locator("h2")).to_have_text("Edited state")
    assert before > percent(answer.locator(".verdict").inner_text()) == pytest.approx(100 * truth, abs=0.51)
    assert sweep["risk"][safer] == pytest.approx(truth, abs=1e-4)
    page.get_by_role("button", name="Reset").click()
    expect(answer.locator("h2")).to_have_text("As logged")

    page = new_tab().open(home, f"lander/what-if?episode={ORDINAL}&step={step}&state=50,0,0,0,0,0,0,0")
    expect(page.get_by_label("The answer")).to_contain_text("nothing like this" if home == live else "holds no answer")


def test_the_map_changes_its_axes(new_tab, home):
    page = new_tab().open(home, "lander/map")
    page.get_by_label("Across").select_option(label="x_position")
    page.get_by_label("Up", exact=True).select_option(label="y_position")
    page.get_by_label("Path of").select_option(str(ORDINAL))
    expect(page.locator("main")).to_contain_text(f"end of episode {FATAL}")
    expect(page.get_by_role("img", name=re.compile("nodes on x_position and y_position"))).to_be_visible()
    page.get_by_role("button", name="Show all").click()
    expect(page.locator("main")).not_to_contain_text("Out of sight")


def test_crashes_and_sideways_exits_are_different_groups(out):
    answer = documents(out / "report.html")["views/modes"]["answer"]
    wrong, majorities = misgrouped(answer["modes"], LANDER, AGENT)
    assert majorities == {"left", "right", "crash"}
    # A crash on the way out of the screen is fairly grouped with the exits.
    assert wrong <= 0.2 * answer["fatal_episodes"]


def test_the_pictures(out):
    for name in (f"episode-agent-{FATAL}", "curves", "agents"):
        assert (out / f"{name}.png").read_bytes().startswith(b"\x89PNG")
        assert "ops to risk" in "".join(ElementTree.parse(out / f"{name}.svg").getroot().itertext())
