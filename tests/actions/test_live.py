"""A live model answers as its log files do: by command and in Python."""

import pytest
from brink_fixtures import run_json

import brink


@pytest.mark.parametrize("command", [["actions"], ["actions", "--state", "2,1,0,0"], ["rules"], ["repair"]])
def test_files_and_the_server_agree(server, live, pole, command):
    served = run_json(*command, "--model", live, env={"BRINK_URL": server.url})
    assert served.pop("version") > 0
    assert served == run_json(*command, pole)


def test_python_asks_for_all_of_it(server, live):
    model = brink.Client(server.url).model(live)
    loss = model.actions()["losses"][-1]
    assert model.lost_at(loss["ordinal"]) == loss
    answer = model.action_risks([0, 0, 0, 0])
    assert sum(action["share"] for action in answer["actions"]) == pytest.approx(1)
    assert answer["risk"] == model.explain([0, 0, 0, 0]).risk
    assert model.action_risks([50, 0, 0, 0])["verdict"] == "unfamiliar"
    assert all(0 <= rule["risk"] <= 1 for rule in model.rules()["rules"])
    assert model.repair().overlay.apply([1, 1, 0, 0], [0.5, 0.5])[1] != 0.5
    with pytest.raises(brink.Refused, match="too little data"):
        _ = model.repair(min_count=10**6).overlay
    with pytest.raises(brink.Invalid, match="kl must be"):
        model.repair(kl=7)
    with pytest.raises(brink.NotFound):
        model.lost_at(10**6)


def test_an_answer_follows_the_log(server, model_name):
    model = brink.Client(server.url).model(model_name)
    model.create(["x"])

    def send(sequence, **more):
        segments = [{"episode": f"{sequence}-{i}", "states": [[0], [1]], "end": "fatal"} | more for i in range(20)]
        model.wait(model.ingest({"producer": "p", "sequence": sequence, "segments": segments}))

    send(1)
    with pytest.raises(brink.Conflict, match="holds no actions"):
        model.actions()
    assert "holds no actions" in model.get("/actions", dashboard=1)["unsuited"]
    for sequence in (2, 3):
        send(sequence, actions=[[0]])
        answer = model.action_risks([0])
        assert (answer["verdict"], answer["visits"]) == ("dead_end", 20 * (sequence - 1))
