"""What the forecast says of a wide model with causes, groups and history: at a terminal, live and in a report."""

import re

import numpy as np
import pytest
from brink_browser import documents
from brink_fixtures import Server, run, wait_until
from brink_walks import create, explain, printed, random_walk, save, segments, send, settled, walks
from playwright.sync_api import expect

NOISE = 70
NAMES = [*(f"noise_{i}" for i in range(NOISE)), "x", "y"]
FLAGS = (
    *("--fatal", "right=x >= 1", "--fatal", "left=x <= -1"),
    *("--group", "position=x,y", "--history", "2", "--horizon", "5"),
)


def wide_walks(count, seed):
    random = np.random.default_rng(seed)
    paths = [random_walk(random, 0.2) for _ in range(count)]
    return [np.hstack([random.normal(size=(len(path), NOISE)), path]).astype(np.float32) for path in paths]


LEARNED, WATCHED = wide_walks(200, 1), wide_walks(20, 2)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wide")
    learned, watched = save(folder / "wide.npz", LEARNED, NAMES), save(folder / "watched.npz", WATCHED, NAMES)
    run("analyze", learned, "--episodes", watched, "--out", folder, *FLAGS)
    return folder


@pytest.fixture(scope="module")
def live(tmp_path_factory, folder):
    server = Server(tmp_path_factory.mktemp("server"))
    try:
        server.start().run("load", "wide", folder / "wide.npz", "--wait", *FLAGS)
        server.run("load", "wide", folder / "watched.npz", "--wait", "--mode", "monitor", *FLAGS)
        yield server
    finally:
        server.kill()


@pytest.fixture(params=["live", "report"])
def home(request, live, folder):
    return live.url if request.param == "live" else folder / "report.html"


def percents(locator):
    return [float(text) for text in re.findall(r"[\d.]+(?=%)", locator.inner_text())]


def test_a_step_and_its_what_if_are_the_explanation_with_its_past(new_tab, home, live, folder):
    ordinal = len(LEARNED)
    step = documents(folder / "report.html")[f"views/episodes/{ordinal}"]["sweeps"][-1]["step"]
    truth = explain(live, "wide", WATCHED[0][: step + 1].tolist(), consecutive=True)[-1]
    shares = [truth["risk_by_cause"]["left"], truth["risk_by_cause"]["right"], truth["groups"][0]["share"]]
    tab = new_tab()
    for address, label in {
        f"episodes/{ordinal}?": "The chosen step",
        f"what-if?episode={ordinal}&": "The answer",
    }.items():
        panel = tab.open(home, f"wide/{address}step={step}").get_by_label(label)
        expect(panel).to_contain_text(f"Answered by forecast {truth['forecast']}")
        assert percents(panel.locator(".verdict")) == pytest.approx([100 * truth["risk"]], abs=0.51)
        meters = [percents(meter)[0] for meter in panel.locator(".meter").all()]
        assert meters == pytest.approx([100 * share for share in shares], abs=0.51)
        expect(panel.locator(".horizons > div")).to_have_count(len(truth["risk_by_horizon"]))
        expect(panel.locator("tbody th").first).to_have_text("x")


def test_causes_are_named_in_every_view(new_tab, home):
    tab = new_tab()
    page = tab.open(home, "wide/modes")
    expect(page.locator(".mode h2")).to_have_count(2)
    assert sorted(page.locator(".mode h2").all_inner_texts()) == ["left: low x", "right: high x"]
    expect(tab.open(home, "wide/trust").get_by_label("Scores by cause")).to_contain_text("left")
    expect(tab.open(home, "").locator("main")).to_contain_text(re.compile("causes: left, right.*average precision"))
    if isinstance(home, str):
        expect(page.get_by_label("Recent alerts")).to_contain_text(re.compile("left|right"))
    tab.open(home, "wide/map").get_by_label("Across").select_option(label="x")
    expect(page.get_by_role("img", name=re.compile("nodes on x and"))).to_be_visible()


def test_the_terminal_shows_the_forecast(live):
    forecast = printed(live, "status", "wide")["forecast"]
    status = live.run("status", "wide").stdout
    assert forecast["id"] in status and f"average precision {forecast['scores']['average_precision']:.3f}" in status
    text = live.run("explain", "wide", "--state", ",".join(["0"] * NOISE + ["0.8", "0"])).stdout
    assert re.search(r"by cause +right [\d.]+%, left", text) and re.search(r"position +\d", text)
    assert f"within {forecast['horizons'][-1]}" in text and "doubt" in text and forecast["id"] in text


def test_the_overview_names_damage_by_producer_and_work_that_cannot_go_on(new_tab, new_server):
    server = new_server()
    create(server, "walk")
    send(server, "walk", 1, list(segments(walks(1, 4000), 10_000)))
    wild = {"episode": "bad", "states": [[0.1 * step, 9999] for step in range(16)], "end": "truncated"}
    send(server, "walk", 1, [wild], producer="rig-7")
    (finding,) = wait_until(lambda: settled(server, "walk").get("damage"), "a finding")

    def stalled(route):
        answer = route.fetch().json()
        answer["models"][0]["stalled"] = [{"work": "monitor", "reason": "no room", "since": "2020-01-01T00:00:00Z"}]
        route.fulfill(json=answer)

    tab = new_tab()
    tab.page.route("**/v1/models", stalled)
    main = tab.open(server.url).locator("main")
    expect(main.get_by_label("Damage")).to_contain_text("rig-7")
    assert main.inner_text().lower().count(finding["message"].lower()) == 1
    expect(main).to_contain_text(re.compile("Monitor stopped .* ago, and is being tried again. No room."))
    tab.page.unroute_all(behavior="ignoreErrors")
