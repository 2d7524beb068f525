"""What release 0.1.0 stored opens whole. write_fixtures.py made the archive with that release."""

import json
import subprocess
import sys
import tarfile

import numpy as np
import pytest
from brink_fixtures import environment, run
from brink_releases import BOWL, ENVIRONMENT, FIXTURES, MODELS, POLE, TRAIN, TUNE, flight, running, stored
from brink_walks import graph, printed, send, settled

import brink

PAPER = ("node", "distance", "risky", "hops_to_risk", "graded_risk", "path_to_risk")
TALLY = ("agent", "episodes_without_failure", "false_alarms", "episodes_with_failure", "warned")


@pytest.fixture
def release(tmp_path):
    with tarfile.open(FIXTURES / "0.1.0.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path


def kept(new, old):
    """The part of new that has the keys of old, at any depth, since a later release may add fields."""
    if isinstance(old, dict) and isinstance(new, dict):
        return {key: kept(new.get(key), value) for key, value in old.items()}
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return [kept(*pair) for pair in zip(new, old, strict=True)]
    return new


def only(names, items):
    return [{name: item[name] for name in names} for item in items]


@pytest.mark.parametrize("kind", ["embedded", "fleet"])
def test_a_server_opens_whole_and_raises_no_alert_again(release, kind):
    expected = json.loads((release / kind / "expected.json").read_text())
    assert expected["live"]["alerts"][-1]["episode"] == "flight" and expected["trimmed"]["status"]["trimmed"]
    with running(release / kind, fleet=kind == "fleet") as server:
        for model in MODELS:
            settled(server, model)
            now, before = stored(server, model), expected[model]
            assert graph(now["status"]) == graph(before["status"])
            for name in ("generation", "settings", "position", "monitored_transitions", "discrete"):
                assert now["status"][name] == before["status"][name]
            assert only(TALLY, now["status"]["agents"]) == only(TALLY, before["status"]["agents"])
            assert kept(now["alerts"], before["alerts"]) == before["alerts"]
            assert kept(now["episodes"], before["episodes"]) == before["episodes"]
            assert only(PAPER, now["explanations"]) == only(PAPER, before["explanations"])
            risks = [[answer["risk"] for answer in of["explanations"]] for of in (now, before)]
            np.testing.assert_allclose(*risks, atol=0.02 if model == "grid" else 0.25)
        assert stored(server, "live")["status"]["agents"][0]["calibrated_on"] == "agent"

        # The excursion under way, the open episode and the loaded file all go on from where they were.
        send(server, "live", 2, [flight(33, 79)], mode="monitor", agent="v2", producer="pilot")
        send(server, "live", 2, [{"episode": "unfinished", "first_step": 1, "states": [[0.25, 0], [0.5, 0]]}])
        assert printed(server, "load", "live", release / kind / "walks.npz", "--wait")["load"]["sent_transitions"] == 0
        server.stop()
        server.start()
        status, before = settled(server, "live"), expected["live"]
        assert (status["transitions"], status["fragments"]) == (before["status"]["transitions"] + 1, 0)
        new = stored(server, "live")["alerts"][len(before["alerts"]) :]
        assert [(alert["episode"], alert["step"]) for alert in new] == [("flight", 70)]


def test_a_trimmed_model_is_restored_from_its_checkpoint(release):
    before = json.loads((release / "embedded" / "expected.json").read_text())
    (release / "embedded" / "data" / "journals.db").unlink()
    with running(release / "embedded", fleet=False) as server:
        assert graph(settled(server, "trimmed")) == graph(before["trimmed"]["status"])
        assert stored(server, "trimmed")["explanations"][0]["verdict"] == "high"
        settled(server, "live")
        assert len(stored(server, "live")["alerts"]) == len(before["live"]["alerts"])


def test_a_spool_is_sent_and_a_partial_log_recovered(release, new_server):
    folder, server = release / "files", new_server()
    url = json.loads((folder / "expected.json").read_text())["url"]
    env = environment({"BRINK_SPOOL": folder / "spool", "BRINK_URL": server.url})
    for arguments in ("send", "--recorded-for", url), ("recover", "run.npz.partial"):
        subprocess.run([sys.executable, "-m", "brink", *arguments], cwd=folder, env=env, check=True)
    assert settled(server, "spooled")["transitions"] == 300
    assert np.load(folder / "run.npz")["episode_lengths"].sum() == 300


def test_policies_act_the_same_and_searches_resume(release):
    folder = release / "files"
    expected = json.loads((folder / "expected.json").read_text())
    overlaid = brink.Overlay.load(folder / "overlay.json").apply([0.75, 0], [0.5, 0.5])
    assert overlaid.tolist() == expected["overlay"] != [0.5, 0.5]
    for method in ("papi", "experts"):
        policy, random = brink.Policy.load(folder / f"{method}.json"), np.random.default_rng(0)
        assert [policy.act(state, rng=random) for state in POLE * 10] == expected[method]
        curve = (folder / f"{method}.curve.csv").read_text()
        run(*TRAIN, "--method", method, "--iterations", 3, "--out", f"{method}.json", *ENVIRONMENT, cwd=folder)
        longer = (folder / f"{method}.curve.csv").read_text()
        assert longer.startswith(curve) and longer.count("\n") == curve.count("\n") + 1

    def tune(evaluations):
        return json.loads(run(*TUNE, "--evaluations", evaluations, "--json", *BOWL, cwd=folder).stdout)

    assert tune(40) == expected["tune"]
    assert tune(80)["value"] > expected["tune"]["value"]
