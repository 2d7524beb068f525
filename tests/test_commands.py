"""status, explain, rebuild and delete, as a person runs them."""

import re

import pytest
from brink_fixtures import free_port, run, run_json
from brink_walks import explain, graph, printed, save, status, walks


@pytest.fixture
def log(tmp_path):
    return save(tmp_path / "log.npz", walks(1, 4000))


@pytest.fixture
def model(server, model_name, log):
    server.run("load", model_name, log, "--wait")
    return model_name


def test_status_lists_models_and_describes_one(server, model):
    transitions = f"{status(server, model)['transitions']:,}"
    assert re.search(rf"^{model} +{transitions} .* up to date$", server.run("status").stdout, re.MULTILINE)
    assert model in [listed["name"] for listed in printed(server, "status")["models"]]
    described = server.run("status", model).stdout
    assert transitions in described and "graph 0, risk 0, explain 0" in described


def test_explain_takes_a_state_as_people_write_it(server, model):
    [expected] = explain(server, model, [[0.8, -0.25]])
    for state in ("0.8,-0.25", "[0.8, -0.25]", "[ 8.0e-01 -2.5e-01]", "y=-0.25, x=0.8"):
        assert printed(server, "explain", model, "--state", state).items() >= expected.items()
    assert re.search(r"^  x +0\.8 +\+1\.00", server.run("explain", model, "--state", "0.8,0").stdout, re.MULTILINE)
    assert printed(server, "explain", model, "--state", "-0.8,0")["risk"] < expected["risk"]

    for state, cause in {"1": "2 features", "1,nan": '"y"', "1,": '"y"', "x=1,z=2": '"z"', "x=1,x=2": "twice"}.items():
        refused = server.run("explain", model, "--state", state, check=False)
        assert refused.returncode == 1 and cause in refused.stderr and not refused.stdout


def test_rebuild_changes_only_what_is_given(server, model, log):
    before = status(server, model)
    server.run("rebuild", model, "--horizon", 5)
    rebuilt = printed(server, "rebuild", model, "--epsilon", 0.3, "--wait")
    assert rebuilt["generation"] == before["generation"] + 2
    assert rebuilt["settings"] == before["settings"] | {"horizon": 5, "epsilon": 0.3}
    assert graph(rebuilt) == graph(run_json("analyze", log, "--horizon", 5, "--epsilon", 0.3))
    assert graph(printed(server, "rebuild", model, "--epsilon", "auto", "--horizon", 20, "--wait")) == graph(before)


@pytest.mark.parametrize(("flags", "cause"), [(("--risky", "z > 1"), "z"), (("--derive", "r=sqrt(x)"), '"r"')])
def test_a_rebuild_that_cannot_work_fails_and_changes_nothing(server, model, flags, cause):
    before = status(server, model)
    refused = server.run("rebuild", model, *flags, "--wait", check=False)
    assert refused.returncode == 1 and cause in refused.stderr
    after = status(server, model)
    assert (graph(after), after["settings"]) == (graph(before), before["settings"])


def test_names_complete_until_the_model_is_deleted(server, model):
    for command in ("status", "load", "explain", "rebuild", "watch", "delete"):
        assert server.run("__complete", command, model[:-1]).stdout.splitlines()[0] == model
    server.run("delete", model, input="")
    assert model not in server.run("__complete", "status", "").stdout
    for command in ("status", "explain", "rebuild", "watch", "delete"):
        refused = server.run(command, model, check=False)
        assert refused.returncode == 1 and f'no model "{model}"' in refused.stderr


def test_with_no_server_a_command_says_how_to_start_one():
    refused = run("status", env={"BRINK_URL": f"http://127.0.0.1:{free_port()}"}, check=False)
    assert refused.returncode == 1 and "brink serve" in refused.stderr
