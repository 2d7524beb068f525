"""Pages hold still under a reader, say what they do not know, and come back after an outage."""

import re
import signal

import numpy as np
import pytest
from brink_browser import REFUSAL, documents
from brink_fixtures import run
from brink_walks import create, random_walk, save, segments, send, settled
from playwright.sync_api import expect

import brink


def walks(seed, count):
    random = np.random.default_rng(seed)
    return [random_walk(random, 0.2).astype(np.float32) for _ in range(count)]


def steered(episodes):
    return [part | {"actions": np.diff(part["states"], axis=0).tolist()} for part in segments(episodes, 10_000)]


def taught(server, model, **settings):
    create(server, model, horizon=5, **settings)
    send(server, model, 1, steered(walks(1, 150)))
    settled(server, model)
    return model


@pytest.fixture
def walk(server, model_name):
    return taught(server, model_name)


def test_each_view_tries_again_by_itself_and_a_frozen_server_is_not_live(new_tab, new_server):
    server = new_server()
    taught(server, "walk")
    edits = {
        "what-if": (lambda page: page.get_by_role("spinbutton", name="x", exact=True).fill("0.3"), "Edited state"),
        "map": (lambda page: page.get_by_label("Across").select_option(label="y"), "Drag to zoom"),
        "repair": (lambda page: page.get_by_role("button", name="Update").click(), re.compile("overlay|repair is")),
    }
    tabs = {view: new_tab() for view in edits}
    pages = {view: tab.open(server.url, f"walk/{view}") for view, tab in tabs.items()}
    for tab in tabs.values():
        tab.expected.append(REFUSAL)
    server.stop()
    for view, (edit, _) in edits.items():
        edit(pages[view])
        expect(pages[view].locator("main")).to_contain_text("This page tries again by itself")
    server.start()
    for view, (_, text) in edits.items():
        expect(pages[view].locator("main")).to_contain_text(text)
    expect(pages["map"].locator(".connection")).to_have_text("Live")
    server.process.send_signal(signal.SIGSTOP)
    expect(pages["map"].locator(".connection")).to_have_text("Disconnected", timeout=30_000)


def test_the_overview_keeps_the_readers_place(new_tab, new_server):
    server = new_server()
    taught(server, "walk")
    send(server, "walk", 2, steered(walks(2, 20)), mode="monitor")
    page = new_tab(viewport={"width": 390, "height": 1600}).open(server.url)
    alerts = page.get_by_role("region", name="Recent alerts")
    alerts.focus()
    alerts.evaluate("box => { box.scrollLeft = 30; getSelection().selectAllChildren(document.querySelector('dt')) }")
    send(server, "walk", 3, steered(walks(3, 20)))
    expect(page.locator("main")).to_contain_text("Episodes learned170")
    expect(alerts).to_be_focused()
    assert alerts.evaluate("box => [box.scrollLeft, String(getSelection())]") == [30, "Transitions learned"]
    alerts.get_by_role("link").first.hover()
    expect(page.locator("main")).to_contain_text("held while you point at one")


def test_an_episode_follows_the_forecast_and_has_one_risk(new_tab, server, walk):
    page = new_tab().open(server.url, f"{walk}/episodes/0?step=2")
    send(server, walk, 2, steered(walks(2, 150)))
    model = brink.Client(server.url).model(walk)
    panel = page.get_by_label("The chosen step")
    expect(panel).to_contain_text(f"Answered by forecast {model.wait()['forecast']['id']}")
    risk = panel.locator(".verdict strong").inner_text()
    expect(page.locator(".card", has=page.get_by_role("heading", name="Actions"))).to_contain_text(f"Risk {risk},")
    expect(panel.get_by_text("risky node")).to_be_hidden()
    expect(panel.locator(".advice")).not_to_be_empty()


def test_a_running_episode_says_when_it_last_moved(new_tab, server, walk):
    send(server, walk, 2, [{"episode": "left", "states": [[0, 0], [0.1, 0]]}])
    settled(server, walk)
    tab = new_tab()
    tab.page.clock.install()
    page = tab.open(server.url, f"{walk}/episodes/150")
    expect(page.locator(".heading")).to_contain_text(re.compile(r"running.*last step \d+ s ago"))
    page.clock.fast_forward("10:00")
    expect(page.locator(".heading")).to_contain_text(re.compile("silent.*last step 10 min ago"))
    expect(tab.open(server.url, f"{walk}/episodes?end=open").locator("tbody")).to_contain_text("silent last step")


def test_addresses_and_fields_take_what_people_type(new_tab, server, walk):
    tab = new_tab()
    expect(tab.open(server.url, f"{walk}/episodes?offset=5000").locator("main")).to_contain_text("101–150 of 150")
    expect(tab.open(server.url, f"{walk}/episodes?end=Fatal").get_by_label("End", exact=True)).to_have_value("fatal")
    expect(tab.page.locator("tbody .badge").first).to_have_text("fatal")
    page = tab.open(server.url, f"{walk}/rules")
    page.get_by_label("Agent").select_option("(unnamed)")
    with page.expect_response(re.compile("rules.*unnamed")):
        page.get_by_role("button", name="Update").click()
    expect(page.locator("main")).to_contain_text("Rule 1")

    step = tab.open(server.url, f"{walk}/what-if?episode=0&step=1").get_by_label("Step", exact=True)
    step.press("ArrowUp")
    expect(page.locator("h2").first).to_contain_text("step 2")
    expect(step).to_be_focused()


def test_what_if_advises_only_changes_that_have_a_control(new_tab, server, model_name):
    taught(server, model_name, derived=[{"name": "twice", "expression": "2 * x"}], actionable=["twice"])
    page = new_tab().open(server.url, f"{model_name}/what-if?episode=0&step=1&state=0.9,0")
    expect(page.get_by_label("The answer").locator("tbody th").first).to_have_text("◆twice")
    expect(page.locator(".advice")).to_contain_text(re.compile("lower x by|No change of one of these controls"))


def test_a_model_without_a_forecast_says_that_it_cannot_alert(new_tab, server, model_name):
    create(server, model_name)
    send(server, model_name, 1, steered(walks(1, 10)), mode="monitor")
    settled(server, model_name)
    expect(new_tab().open(server.url, f"{model_name}/alerts").locator("main")).to_contain_text("No alert can be raised")
    assert "no alert can be raised" in server.run("status", model_name).stdout


def test_a_wide_episodes_features_start_with_the_weightiest_and_keep_their_scroll(new_tab, tmp_path):
    random = np.random.default_rng(0)
    wide = [np.hstack([random.normal(size=(len(path), 60)), path]) for path in walks(1, 150)]
    ends = [1 if path[-1, 60] >= 1 else 2 for path in wide]
    lengths = [len(path) - 1 for path in wide]
    np.savez(tmp_path / "wide.npz", observations=np.vstack(wide), episode_lengths=lengths, episode_ends=ends)
    run("analyze", tmp_path / "wide.npz", "--out", tmp_path, "--horizon", 5)
    page = new_tab().open(tmp_path / "report.html", "wide/episodes/149?step=0")
    rows = page.locator(".many-bars")
    expect(rows.locator("tbody th").first).to_contain_text("60")
    page.evaluate(
        """() => {
        document.adoptedStyleSheets = [new CSSStyleSheet()];
        document.adoptedStyleSheets[0].replaceSync(".many-bars { max-height: 100px }") }"""
    )
    rows.evaluate("box => { box.scrollTop = 50 }")
    page.get_by_role("slider", name="Step").press("ArrowRight")
    expect(page.get_by_label("The chosen step").locator("h2")).to_have_text("Step 1")
    assert rows.evaluate("box => box.scrollTop") == 50


def test_a_reports_actions_keep_old_failures_and_its_rules_open_their_episodes(new_tab, tmp_path):
    random = np.random.default_rng(0)
    calm = [np.linspace([0, 0], [-1, 0], 2100) + random.normal(0, 0.01, (2100, 2)) for _ in range(100)]
    episodes = walks(1, 150) + calm
    actions = np.vstack([np.diff(path, axis=0) for path in episodes])
    run("analyze", save(tmp_path / "long.npz", episodes, actions=actions), "--out", tmp_path, "--horizon", 5)
    held = documents(tmp_path / "report.html")
    assert held["actions"]["log"]["newer_steps"] > 0 == held["rules"]["log"]["newer_steps"]
    tab = new_tab()
    expect(tab.open(tmp_path / "report.html", "long/actions").locator("main")).to_contain_text(
        "Where episodes were lost"
    )
    expect(tab.open(tmp_path / "report.html", "long/rules").locator(".rule a")).to_have_count(
        len(held["rules"]["rules"])
    )


def test_a_rule_shows_what_the_agent_does_there(new_tab, server, model_name):
    random, parts = np.random.default_rng(0), list(segments(walks(1, 150), 10_000))
    for part in parts:
        wanted = np.array(part["states"])[:-1, :1] > 0
        part["actions"] = (wanted ^ (random.random(wanted.shape) < 0.2)).astype(int).tolist()
    create(server, model_name)
    send(server, model_name, 1, parts)
    settled(server, model_name)
    text = new_tab().open(server.url, f"{model_name}/rules?count=2").locator("main").inner_text()
    shares = [int(share) for share in re.findall(r"Do action \d \((\d+)%", text)]
    assert len(shares) == 2 and all(65 <= share <= 83 for share in shares)


def test_the_weight_falls_on_the_way_to_the_lava_and_unknown_has_its_own_colour(new_tab, tmp_path):
    random, episodes = np.random.default_rng(0), []
    for _ in range(300):
        path = [np.zeros(2)]
        while path[-1][0] < 4 and len(path) < 60:
            path.append((path[-1] + random.choice([-1, 1]) * np.eye(2)[random.integers(2)]).clip(0, [4, 3]))
        episodes.append(np.array(path))
    ends = [1 if path[-1, 0] == 4 else 2 for path in episodes]
    lengths = [len(path) - 1 for path in episodes]
    np.savez(tmp_path / "lava.npz", observations=np.vstack(episodes), episode_lengths=lengths, episode_ends=ends)
    assert brink.fit(tmp_path / "lava.npz").explain(np.array([3.0, 3.0])).direction == pytest.approx([1, 0], abs=0.3)
    run("analyze", tmp_path / "lava.npz", "--out", tmp_path)
    swatch = new_tab().open(tmp_path / "report.html", "lava/map").locator(".legend .swatch")
    red, green, blue = map(int, re.findall(r"\d+", swatch.evaluate("s => getComputedStyle(s).backgroundColor")))
    assert max(red, green, blue) - min(red, green, blue) > 100
