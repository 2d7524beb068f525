"""The views for a release: Compare, Agents, the training run, Alerts, and choosing a horizon."""

import re

import numpy as np
import pytest
from brink_fixtures import Server, run, run_json
from brink_walks import create, random_walk, save, segments, send, settled
from playwright.sync_api import expect

import brink

STEM = "ppo-walker-large-batch-long-warm-up-seed-7-checkpoint-"
PULLS = {f"{STEM}{i:02}": 0.06 - 0.012 * i for i in range(11)}
FIRST, LAST = min(PULLS), max(PULLS)


def walks(seed, count, pull=0.0):
    random = np.random.default_rng(seed)
    return [random_walk(random, 0.2, pull).astype(np.float32) for _ in range(count)]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    logs = [save(folder / f"{name}.npz", walks(i, 40, pull)) for i, (name, pull) in enumerate(PULLS.items())]
    run("analyze", *logs, "--episodes", save(folder / "watched.npz", walks(20, 700)), "--out", folder, "--horizon", 5)
    return folder


@pytest.fixture(scope="module")
def live(tmp_path_factory, folder):
    server = Server(tmp_path_factory.mktemp("server"))
    try:
        server.start().run("load", FIRST, *(folder / f"{name}.npz" for name in PULLS), "--wait", "--horizon", 5)
        server.run("load", FIRST, folder / "watched.npz", "--wait", "--mode", "monitor")
        wrong = [walk * [1, 1000] for walk in walks(21, 3)]
        send(server, FIRST, 1, list(segments(wrong, 10_000)), mode="monitor")
        settled(server, FIRST)
        yield server.url
    finally:
        server.kill()


@pytest.fixture(params=["live", "report"])
def home(request, live, folder):
    return live if request.param == "live" else folder / "report.html"


def test_compare_shows_the_commands_figures(new_tab, home, folder):
    pair = list(PULLS)[:2]
    truth = run_json("compare", *(folder / f"{name}.npz" for name in pair))
    main = new_tab().open(home, f"{FIRST}/compare?baseline={pair[0]}&candidate={pair[1]}").locator("main")
    expect(main.locator("h2 .badge")).to_have_text(truth["verdict"])
    expect(main).to_contain_text(f"About {truth['needed']['episodes']:,} more episodes")
    expect(main.get_by_label("Outcomes")).to_contain_text("Failed{failures}".format_map(truth["baseline"]))
    expect(main.get_by_role("img", name="Share of episodes that have not failed")).to_be_visible()


def test_compare_links_to_the_failures_that_are_new(new_tab, live):
    page = new_tab().open(live, f"{FIRST}/compare?baseline={LAST}")
    page.get_by_label("Candidate").focus()
    page.get_by_label("Candidate").select_option(FIRST)
    expect(page.locator("h2 .badge")).to_have_text("worse")
    expect(page.get_by_label("Candidate")).to_be_focused()
    page.get_by_label("Regressions").get_by_role("link").first.click()
    expect(page.get_by_label("The chosen step")).to_contain_text("failed here")


def test_any_of_many_agents_can_be_drawn_and_a_long_name_is_not_cut(new_tab, home):
    page = new_tab().open(home, f"{FIRST}/agents")
    expect(page.get_by_role("checkbox", checked=True)).to_have_count(8)
    expect(page.locator("h2", has_text=FIRST)).to_have_count(0)
    page.get_by_label(f"Draw {FIRST}").check()
    expect(page.locator("h2", has_text=FIRST)).to_be_visible()
    assert page.locator("td:has(.long-name)").first.evaluate("cell => cell.scrollWidth <= cell.clientWidth")
    expect(page.get_by_role("img", name="Mean hops to risk before the end")).to_be_hidden()
    page.get_by_text("Hops to risk, from the paper").click()
    expect(page.get_by_role("img", name="Mean hops to risk before the end")).to_be_visible()


def test_agents_are_ranked_by_outcomes(new_tab, server, model_name):
    def falls(steps):
        return [np.linspace([0, 0.01 * i], [1, 0], steps + i) for i in range(20)]

    create(server, model_name, horizon=5)
    logs = {"late": falls(60), "late again": falls(60)[::-1], "early": falls(30)}
    for sequence, (agent, episodes) in enumerate(logs.items(), 1):
        send(server, model_name, sequence, list(segments(episodes, 1000)), agent=agent)
    settled(server, model_name)
    rows = new_tab().open(server.url, f"{model_name}/agents").locator(".scroll tbody tr")
    expect(rows).to_have_text([re.compile(text) for text in ("early .*worse", "late again .*undecided", "late ")])


def test_the_run_lists_its_checkpoints_in_order(new_tab, home):
    page = new_tab().open(home, f"{FIRST}/run")
    rows = page.get_by_label("The run").locator("tbody tr")
    expect(rows.first).to_contain_text(re.compile(f"1 {FIRST}.*failure.*high x"))
    rates = [float(re.match(r"[\d.]+", text)[0]) for text in rows.locator(".meter").all_inner_texts()]
    assert rates[0] > 80 and rates[len(PULLS) - 1] < 20
    expect(page.get_by_role("img")).to_have_count(3)


def test_trust_shows_each_horizon_and_chooses_one(new_tab, home, live):
    page = new_tab().open(home, f"{FIRST}/trust")
    expect(page.get_by_label("Warnings by horizon")).to_contain_text("5 (the model's)")
    if home == live:
        chosen = brink.Client(live).model(FIRST).evaluation(lead=2)["report"]["lead"]
        page.get_by_label("Steps of warning needed").fill("2")
        page.keyboard.press("Enter")
        expect(page.locator(".card", has_text="To warn 2 steps ahead")).to_contain_text(f"Horizon{chosen['horizon']}")


def test_all_alerts_can_be_listed_filtered_and_found_in_their_episodes(new_tab, live):
    alerts = brink.Client(live).model(FIRST).alerts(1000, kind="all")
    assert len(alerts) > 200
    tab = new_tab()
    page = tab.open(live, f"{FIRST}/alerts")
    links = page.get_by_role("region", name="Alerts").get_by_role("link")
    page.get_by_role("link", name="Earlier").click()
    expect(links).to_have_text([f"{a.episode}, step {a.step}" for a in alerts[-51:-101:-1]])
    page.get_by_label("Agent").select_option("(unnamed)")
    expect(links).to_have_count(sum(alert.agent == "" for alert in alerts))
    page.get_by_label("Kind").select_option("drift")
    expect(page.locator("tbody tr")).to_have_text([re.compile("drift.*above all in y")])

    with page.expect_response(re.compile(r"/alerts\?")) as marks:
        tab.open(live, f"{FIRST}/episodes/{alerts[0].ordinal}?step={alerts[0].step}")
    assert marks.value.json()["alerts"][0]["id"] == alerts[0].id
    page.locator(".u-over").first.hover(position={"x": 2, "y": 20})
    page.locator(".u-over").first.hover()
    expect(page.get_by_role("slider", name="Step")).to_have_attribute("aria-valuenow", str(alerts[0].step))
