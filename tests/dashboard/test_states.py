"""The dashboard as its server fills, asks for tokens and goes away, and with names that look like markup."""

import secrets
from xml.etree import ElementTree

import numpy as np
from brink_browser import REFUSAL, documents
from brink_fixtures import run, wait_until
from brink_walks import random_walk
from playwright.sync_api import expect

import brink

SCRIPT = "<script>alert(1)</script>"
VIEWS = ("episodes", "modes", "map", "agents", "compare", "run", "alerts", "trust", "what-if")


def walks(count, seed):
    random = np.random.default_rng(seed)
    return [random_walk(random, 0.2, longest=2000) for _ in range(count)]


def wait_for(server, model, position, headers):
    """Wait until the model answers from the position on, and no rebuild is due."""

    def ready():
        _, now = server.request("GET", f"/v1/models/{model}", headers=headers)
        return now["generation"] and now["queryable"] >= position and not now["rebuilding"]

    wait_until(ready, f"{model} to settle")


def create(server, model, headers=None):
    status, answer = server.request("PUT", f"/v1/models/{model}", {"features": ["x", "y"]}, headers)
    assert status == 201, answer
    wait_for(server, model, 0, headers)


def send(server, model, segments, headers=None, **batch):
    body = {"producer": secrets.token_hex(4), "sequence": 1, "segments": segments} | batch
    status, answer = server.request("POST", f"/v1/ingest/{model}", body, headers)
    assert status < 300, answer
    wait_for(server, model, answer["position"], headers)


def episodes(count, seed, prefix="e"):
    ends = {True: "fatal", False: "safe"}
    return [
        {"episode": f"{prefix}{i}", "states": walk.tolist(), "end": ends[bool(walk[-1, 0] > 0)]}
        for i, walk in enumerate(walks(count, seed))
    ]


def test_from_empty_to_live_to_down_and_back(new_tab, new_server):
    server, tab = new_server(), new_tab()
    page = tab.open(server.url)
    main = page.locator("main")
    expect(main).to_contain_text("No models yet")

    create(server, "walk")
    expect(main.locator("h2")).to_have_text("walk")
    for view in VIEWS:
        expect(tab.open(server.url, f"walk/{view}").locator(".state h2")).to_be_visible()

    tab.open(server.url)
    send(server, "walk", episodes(80, 1))
    expect(main).to_contain_text("Episodes learned80")
    doomed = [[x, 0] for x in np.linspace(0, 1.5, 20).tolist()]
    send(server, "walk", [{"episode": "doomed", "states": doomed}], mode="monitor", agent="pilot")
    main.get_by_role("region", name="Recent alerts").get_by_role("link", name="doomed").click()
    expect(main.locator("h1")).to_have_text("Episode doomed running")

    tab.expected.append(REFUSAL)
    server.stop()
    expect(page.get_by_role("alert")).to_contain_text("The server does not answer")
    expect(main.locator("h1")).to_be_visible()
    page.get_by_role("link", name="Episodes", exact=True).click()
    expect(main).to_contain_text("The server does not answer")
    server.start()
    expect(main).to_contain_text("of 81 episodes")
    expect(page.locator(".connection")).to_have_text("Live")
    expect(tab.open(server.url, "walk/episodes/999").locator("main")).to_contain_text("no record of episode")
    expect(tab.open(server.url, "gone%E0/map").locator("main")).to_contain_text("There is no model named")


def test_a_running_episode_grows_and_a_slow_answer_shows_as_loading(new_tab, server, model_name):
    create(server, model_name)
    send(server, model_name, episodes(20, 1))
    send(server, model_name, [{"episode": "on", "states": [[0, 0], [0.1, 0]]}], producer="p")
    tab = new_tab()
    page = tab.open(server.url, f"{model_name}/episodes/20")
    rest = {"episode": "on", "first_step": 1, "states": [[0.1, 0], [0.5, 0], [1, 0]], "end": "fatal"}
    send(server, model_name, [rest], producer="p", sequence=2)
    expect(page.locator("h1")).to_have_text("Episode on fatal")
    expect(page.get_by_role("slider", name="Step")).to_have_attribute("aria-valuemax", "3")

    held = []
    page.route("**/views/modes*", lambda route: held.append(route), times=1)
    page.get_by_role("link", name="Failure modes").click()
    expect(page.locator("main").get_by_role("status")).to_have_text("Grouping the failures…")
    while not held:
        page.wait_for_timeout(50)
    held[0].continue_()
    expect(page.locator("main")).to_contain_text("to fail, in")


def test_episodes_of_one_name_in_one_batch_are_told_apart(server, model_name):
    create(server, model_name)
    paths = [[[n, 0]] * n + [[0, 1]] for n in (1, 2, 3)]
    same = [{"episode": "e", "states": path, "actions": [[0]] * (len(path) - 1), "end": "fatal"} for path in paths]
    steered = [e | {"actions": np.diff(e["states"], axis=0)[:, :1].tolist()} for e in episodes(120, 1)]
    send(server, model_name, same + steered)  # which teach what an action does
    model = brink.Client(server.url).model(model_name)
    for ordinal, path in enumerate(paths):
        assert model.get(f"/views/episodes/{ordinal}")["values"][0] == [x for x, _ in path]
        assert model.lost_at(ordinal)["failed_at"] == len(path) - 1


def test_a_late_note_in_the_address_does_not_undo_a_link(new_tab, server, model_name):
    create(server, model_name)
    send(server, model_name, episodes(20, 1))
    tab = new_tab()
    # The app has not heard of the new address when its timer runs, as can happen on a busy machine.
    tab.page.add_init_script('addEventListener("hashchange", (event) => event.stopImmediatePropagation())')
    address = tab.open(server.url, f"{model_name}/episodes").evaluate("""async () => {
        document.querySelector("button[name=steps]").click();
        location.hash = "#/";
        await new Promise((resolve) => setTimeout(resolve, 1000));
        return location.hash;
    }""")
    assert address == "#/"


def test_signing_in(new_tab, new_server):
    admin, reader, writer = (secrets.token_hex(24) for _ in range(3))
    server = new_server(env={"BRINK_ADMIN_TOKENS": admin, "BRINK_READ_TOKENS": reader, "BRINK_INGEST_TOKENS": writer})
    bearer = {"Authorization": f"Bearer {admin}"}
    create(server, "private", bearer)
    send(server, "private", episodes(20, 1), bearer)
    assert server.request("GET", "/v1/models/private/views/episodes")[0] == 401

    tab = new_tab()
    tab.expected.append(REFUSAL)
    page = tab.open(server.url, "private/what-if")
    for token, shown in (
        (secrets.token_hex(24), "does not know"),
        (writer, "lacks the right"),
        (f"Bearer {reader}", "As logged"),
    ):
        page.get_by_label("Token").fill(token)
        page.keyboard.press("Enter")
        expect(page.locator("main")).to_contain_text(shown)
    page.reload()
    expect(page.locator("main")).to_contain_text("As logged")
    assert not any(reader in url for url in tab.requests)
    page.get_by_role("button", name="Sign out").click()
    expect(page.locator("h1")).to_have_text("Sign in")
    assert "private" not in page.locator("body").inner_text()


def save_csv(path, count, seed):
    rows = [f"episode,step,{SCRIPT},y,end"]
    for e in episodes(count, seed, prefix=SCRIPT):
        last = len(e["states"]) - 1
        rows += [f"{e['episode']},{t},{x},{y},{e['end'] if t == last else ''}" for t, (x, y) in enumerate(e["states"])]
    path.write_text("\n".join(rows))
    return path


def test_markup_in_a_name_is_shown_as_text(new_tab, server, model_name, tmp_path):
    log = save_csv(tmp_path / "<img src=x onerror=alert(1)>.csv", 60, 1)
    run("analyze", log, "--out", tmp_path / "out")
    server.run("load", model_name, log, "--wait", "--agent", SCRIPT)
    for home in (server.url, tmp_path / "out" / "report.html"):
        tab = new_tab()
        name = model_name if isinstance(home, str) else documents(home)[""]["name"]
        for view in ("episodes", "episodes/59", "modes", "map?x=0&episode=59", "agents", "what-if"):
            page = tab.open(home, f"{name}/{view}".replace(" ", "%20").replace("<", "%3C").replace(">", "%3E"))
            expect(page.locator("main")).to_contain_text(SCRIPT)
            assert page.locator("main script, main img").count() == 0
        # Should a view ever write markup, the page's policy refuses it.
        tab.expected.append("TrustedHTML")
        assert (
            page.evaluate("() => { try { document.body.innerHTML = '<b>' } catch (error) { return error.name } }")
            == "TypeError"
        )
    (picture,) = (tmp_path / "out").glob("episode-*.svg")
    assert SCRIPT in ElementTree.parse(picture).getroot().itertext()


def test_a_learned_episode_is_no_evidence(tmp_path):
    learned, fresh = save_csv(tmp_path / "learned.csv", 60, 1), save_csv(tmp_path / "fresh.csv", 30, 2)
    again = save_csv(tmp_path / "again.csv", 20, 1)  # the first third of the learned ones

    def trust(*logs):
        run("analyze", learned, *(flag for log in logs for flag in ("--episodes", log)), "--out", tmp_path / "out")
        answer = documents(tmp_path / "out" / "report.html")["views/trust"]["answer"]
        report = answer["report"]
        return answer["split"], answer["copies"], report["learned"]["episodes"], report["held_out"]["episodes"]

    assert trust(again, fresh) == (False, 20, 60, 30)
    assert trust(learned) == (True, 0, 45, 15)


def test_a_discrete_report_and_a_log_without_failures(new_tab, tmp_path):
    steps = [np.sign(np.diff(walk, axis=0, prepend=0)).cumsum(axis=0).clip(-3, 3) for walk in walks(200, 1)]
    arrays = {"observations": np.vstack(steps), "episode_lengths": [len(walk) - 1 for walk in steps]}
    np.savez(tmp_path / "grid.npz", **arrays, episode_ends=[1 if walk[-1, 0] == 3 else 2 for walk in steps])
    np.savez(tmp_path / "calm.npz", **arrays, episode_ends=[2] * len(steps))
    for name in ("grid", "calm"):
        run("analyze", tmp_path / f"{name}.npz", "--out", tmp_path / name)

    page = new_tab().open(tmp_path / "grid" / "report.html", "grid/what-if?state=0.4,0.4")
    expect(page.get_by_label("The answer")).to_contain_text("holds no answer for this state")
    tab = new_tab()
    for view, text in {"episodes/199": "seen no failure", "modes": "No fatal episodes", "trust": "no failure"}.items():
        expect(tab.open(tmp_path / "calm" / "report.html", f"calm/{view}").locator("main")).to_contain_text(text)


def test_choosing_pictures(tmp_path):
    log = save_csv(tmp_path / "log.csv", 20, 1)
    run("analyze", log, "--out", tmp_path / "out", "--picture", f"{SCRIPT}3", "--picture", f"log:{SCRIPT}7")
    assert sorted(path.stem[-1] for path in (tmp_path / "out").glob("episode-*.png")) == ["3", "7"]
    done = run("analyze", log, "--out", tmp_path / "none", "--picture", "99", check=False)
    assert '--picture "99" names no episode' in done.stderr
    assert not (tmp_path / "none").exists()
