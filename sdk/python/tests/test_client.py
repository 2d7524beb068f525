import dataclasses
import math
import pickle
import ssl
import subprocess
import uuid
from html.parser import HTMLParser

import numpy as np
import pytest
from brink_episodes import crashed, make, play
from brink_fixtures import free_port

import brink
from brink.importers import Episode, from_episodes

MARKUP = '<img src=x onerror="alert(1)">'


@pytest.fixture
def model(server, model_name):
    return brink.Client(server.url).model(model_name)


def corridor(count=60, fatal=True):
    """Walks from the middle of a corridor. Those that go right fall off its end."""
    random = np.random.default_rng(0)
    for i in range(count):
        x = np.linspace(0, 3 if i % 2 else -3, 31) + random.normal(0, 0.02, 31)
        yield Episode(np.column_stack([x, random.normal(0, 1, 31)]), "fatal" if i % 2 and fatal else "safe")


@pytest.fixture(scope="module")
def cliff(server):
    model = brink.Client(server.url).model(f"cliff-{uuid.uuid4().hex}")
    from_episodes(corridor(), model, features=["x", MARKUP])
    model.wait()
    return model


def test_the_life_of_a_model(model):
    with pytest.raises(brink.NotFound) as missing:
        model.status()
    assert (missing.value.code, missing.value.status) == ("unknown_model", 404)
    assert model.create(["x", "y"], horizon=np.int64(5)).settings["horizon"] == 5
    with pytest.raises(brink.Conflict) as conflict:
        model.create(["x", "y"], horizon=6)
    assert pickle.loads(pickle.dumps(conflict.value)).code == "settings_conflict"
    assert model.wait().transitions == 0
    for _ in range(2):  # the second import adds nothing
        from_episodes(corridor(), model)
    before = model.wait()
    assert (before.transitions, before.episodes, before["fatal_episodes"]) == (1800, 60, 30)
    model.rebuild(epsilon=1.5)
    after = model.wait()
    assert (after.epsilon, after.transitions) == (1.5, 1800) and after.generation > before.generation
    with pytest.raises(TimeoutError, match="is at"):
        model.wait(after.position + 1, timeout=0.3)
    with pytest.raises(brink.Invalid, match="horizon"):
        model.rebuild(horizon=-1)
    assert model.name in [status.name for status in model.client.models()]
    model.delete()
    assert model.name not in [status.name for status in model.client.models()]


def test_one_state_or_many(cliff):
    states = np.column_stack([np.linspace(-2.5, 2.9, 600), np.zeros(600)])
    many, one = cliff.explain(states), cliff.explain(states[-1])
    assert many.risk.shape == (600,) and many.direction.shape == (600, 2)
    assert many.risk[0] < 0.05 and many.risk[-1] == one.risk > 0.9
    assert cliff.explain({MARKUP: 0, "x": states[-1, :1]}).risk == cliff.explain((states[-1, 0], 0)).risk == one.risk
    assert cliff.explain({"x": states[:3, 0], MARKUP: states[:3, 1]}).risk.tolist() == many.risk[:3].tolist()
    assert len(cliff.explain(states[:1])) == 1 and len(cliff.explain(states[:0])) == 0
    assert cliff.explain([0.9, 0]).direction[0] > 0.5
    with pytest.raises(brink.Invalid, match="2 features"):
        cliff.explain([1, 2, 3])
    with pytest.raises(ValueError, match="value 1 of state 0"):
        cliff.explain([1, math.nan])


def test_a_batch_of_ones_own(model):
    model.create(["x"])
    segment = {"episode": "e", "first_step": 0, "states": np.float32([[0], [1]]), "end": "fatal"}
    position = model.ingest({"producer": "mine & yours", "sequence": 1, "segments": [segment]})
    assert model.wait(position).fatal_episodes == 1
    assert (model.held("mine & yours"), model.held("mine")) == (1, 0)


def test_episodes_come_back_whole_however_long_or_many(model):
    states = np.random.default_rng(0).random((5201, 2), np.float32)
    long = Episode(states, "safe", actions=-states[1:], rewards=states[1:, 0])
    from_episodes([long, *[Episode(states[:2], "truncated")] * 1100], model, settings={"epsilon": 1})
    model.wait()
    assert [record["ordinal"] for record in model.episodes(5000, sort="ordinal")] == list(range(1101))
    [record] = model.episodes(end="safe")
    episode = model.episode(record["ordinal"])
    assert episode.record == record and episode.steps.tolist() == list(range(5201))
    np.testing.assert_array_equal(episode.states, states)
    np.testing.assert_array_equal(episode.actions, [*long.actions, [np.nan] * 2])
    np.testing.assert_array_equal(episode.rewards, [*long.rewards, np.nan])
    assert set(episode.risk) == {math.inf} and set(episode.verdict) == {"unknown"}
    assert model.episode(1).actions.shape == (2, 0)
    with pytest.raises(brink.NotFound):
        model.episode(1101)


def test_failures_can_be_looked_up_grouped_and_evaluated(cliff):
    episode = cliff.episode(cliff.explain([2.5, 0]).similar_failures[0]["ordinal"])
    assert episode.record["end"] == "fatal"
    np.testing.assert_allclose(episode.risk, cliff.explain(episode.states).risk, atol=1e-6)
    np.testing.assert_allclose(episode.direction, cliff.explain(episode.states).direction, atol=0.006)
    modes = cliff.failure_modes()
    assert (modes["fatal_episodes"], modes["outdated"]) == (30, False)
    assert modes["modes"][0]["top_features"][0]["name"] == "x"
    assert [agent["fatal_episodes"] for agent in cliff.compare_agents()["agents"]] == [30]
    assert cliff.evaluation()["report"]["auroc"] > 0.9


def test_neither_an_unknown_risk_nor_an_unfamiliar_state_looks_safe(cliff, model):
    far = cliff.explain([-50, 0])
    assert (far.verdict, far.familiar, far.cautious_risk) == ("unfamiliar", False, math.inf)
    assert "Unfamiliar" in far._repr_html_()
    from_episodes(corridor(fatal=False), model)
    model.wait()
    unknown = model.explain([0, 0])
    assert (unknown.risk, unknown.verdict, unknown.cautious_risk) == (None, "unknown", math.inf)
    assert "Risk unknown" in unknown._repr_html_()
    assert model.explain([[0, 0], [1, 0]]).risk.tolist() == [math.inf] * 2


def test_answers_have_the_servers_fields_and_ignore_those_of_a_newer_one(server, cliff):
    schemas = server.request("GET", "/openapi.json")[1]["components"]["schemas"]
    known = {entry.name for entry in dataclasses.fields(brink.Alert)}
    assert known - {"raw"} <= set(schemas["Alert"]["properties"])
    assert set(brink.Status.__annotations__) <= set(schemas["Status"]["properties"])

    explanation, later = cliff.explain([0.9, 0]), {"added_later": 1, "keys": 2}
    alert = brink.Alert.parse({"explanation": explanation.raw | later, "features": ["x", "y"], "state": [1, 0]} | later)
    assert alert.explanation.risk == explanation.risk and alert.explanation.raw["added_later"] == 1
    assert dict(brink.Status({"episodes": 3} | later)) == {"episodes": 3} | later


def test_the_chart_shows_a_feature_name_as_text(cliff):
    tags, texts = set(), []
    parser = HTMLParser()
    parser.handle_starttag, parser.handle_data = lambda tag, _: tags.add(tag), texts.append
    parser.feed(cliff.explain([0.9, 0])._repr_html_() + cliff.explain([[0.9, 0], [9, 9]])._repr_html_())
    assert MARKUP in texts and tags == {"div", "span", "b"}
    halving = cliff.explain([0.9, 0]).top_features[0]["change_to_halve_risk"]
    assert f"{halving:+.2g}" in texts and any("logged failures: episode" in text for text in texts)


def test_alerts_are_listed_and_streamed_through_a_restart(new_server):
    server = new_server()
    model = brink.Client(server.url).model("pole")
    with brink.gym.Recorder(make(), to=model, fatal=crashed, settings={"horizon": 3}) as env:
        play(env, 6000)
    learned = model.wait().transitions

    def fall(agent):
        with brink.gym.Recorder(make(), to=model, fatal=crashed, mode="monitor", agent=agent) as env:
            env.reset(seed=0)
            while not env.step(1)[2]:
                pass

    stream = model.watch(timeout=120)
    fall("first")
    first = next(stream)
    server.kill()
    server.start()
    fall("second")
    second = next(stream)
    assert (first.agent, second.agent) == ("first", "second")
    assert first.risk >= first.threshold and first.state.shape == (4,) and first.explanation.features[0] == "obs_0"
    assert [alert.id for alert in model.alerts()] == [first.id, second.id]
    assert [alert.id for alert in model.alerts(after=first.id)] == [second.id]
    assert next(model.watch(after=first.id, timeout=120)).id == second.id
    assert list(model.watch(timeout=0.3)) == []
    assert model.wait().transitions == learned


def test_tokens_and_tls(new_server, tmp_path, monkeypatch):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=brink"
    files = ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate]
    subprocess.run([*request.split(), *files], check=True, capture_output=True)
    admin, worker = "a" * 32, "w" * 32
    env = {"BRINK_ADMIN_TOKENS": admin, "BRINK_INGEST_TOKENS": worker}
    env |= {"BRINK_TLS_CERT": certificate, "BRINK_TLS_KEY": key}
    monkeypatch.setenv("BRINK_URL", new_server(env=env, tls=ssl.create_default_context(cafile=certificate)).url)
    with pytest.raises(brink.BrinkError, match="ca_file"):
        brink.Client(token=admin).models()
    with pytest.raises(brink.Denied, match="BRINK_TOKEN"):
        brink.Client(ca_file=certificate).models()
    model = brink.Client(token=admin, ca_file=certificate).model("pole")
    model.create(list("abcd"))
    monkeypatch.setenv("BRINK_TOKEN", worker)
    write_only = brink.Client(ca_file=certificate).model("pole")
    with brink.gym.Recorder(make(), write_only, crashed, features=list("dcba"), close_timeout=60) as recorder:
        play(recorder, 50)
    assert model.wait().transitions == 50
    np.testing.assert_array_equal(model.episode(0).states[0], make().reset(seed=0)[0][::-1])
    assert admin not in repr(model)


def test_addresses(monkeypatch):
    with pytest.raises(brink.Unreachable, match="brink serve"):
        brink.Client(f"http://127.0.0.1:{free_port()}").models()
    assert brink.Client().ingest_url == "http://127.0.0.1:8420"
    monkeypatch.setenv("BRINK_URL", "https://explain.example/")
    monkeypatch.setenv("BRINK_INGEST_URL", "https://ingest.example")
    assert (brink.Client().url, brink.Client().ingest_url) == ("https://explain.example", "https://ingest.example")
    assert brink.Client("https://other.example").ingest_url == "https://other.example"
    with pytest.raises(ValueError, match="such as http://"):
        brink.Client("localhost:8420")
    with pytest.raises(ValueError, match="cannot name a model"):
        brink.Client().model("../models")
