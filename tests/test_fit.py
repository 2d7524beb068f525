import urllib.error
import urllib.request

import pytest
from brink_carts import carts, walks
from brink_fixtures import run, run_json

import brink
from brink.importers import from_episodes


def write(path, episodes):
    from_episodes(episodes, to=path, features=["x", "v"])
    return path


@pytest.mark.parametrize(("episodes", "kind"), [(carts(60, 1), "networks"), (walks(40, 1), "chain")])
def test_a_log_has_one_forecast_with_or_without_a_server(server, model_name, tmp_path, episodes, kind):
    log, flags = write(tmp_path / "log.npz", episodes), ("--horizon", 7, "--seed", 3)
    fitted = run_json("fit", log, *flags, "--out", tmp_path / "local.onnx")
    assert fitted["kind"] == kind and fitted["scores"]["auroc"] > 0.8
    assert fitted["id"] == run_json("analyze", log, *flags)["forecast"]["id"]
    assert brink.Forecast.load(tmp_path / "local.onnx").info == fitted

    server.run("load", model_name, log, *flags)
    printed = server.run("fit", "--model", model_name, "--wait", "--out", tmp_path / "served.onnx").stdout
    assert fitted["id"] in printed and f"AUROC {fitted['scores']['auroc']:.3f}" in printed

    url = f"{server.url}/v1/models/{model_name}/forecast"
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(urllib.request.Request(url, headers={"If-None-Match": '"another"'})) as answer:
        assert answer.read() == (tmp_path / "served.onnx").read_bytes()
    with pytest.raises(urllib.error.HTTPError, match="304"):
        opener.open(urllib.request.Request(url, headers={"If-None-Match": f'"other", W/{answer.headers["ETag"]}'}))


def test_a_failed_fit_names_its_cause_and_leaves_the_old_file(tmp_path):
    log = write(tmp_path / "safe.npz", [episode for episode in carts(20, 1) if episode.end == "safe"])
    out = tmp_path / "old.onnx"
    out.write_text("old")
    for arguments, message in [
        ((log, "--out", out), "no failure"),
        ((log, "--out", log), "one of the logs"),
        ((log, "--out", tmp_path / "missing" / "new.onnx"), "cannot write"),
        (("--out", out), "name either logs"),
        (("--model", "m", "--horizon", 5, "--out", out), "--horizon is for log files"),
    ]:
        done = run("fit", *arguments, check=False)
        assert done.returncode == 1 and message in done.stderr
    assert out.read_text() == "old" and sorted(path.name for path in tmp_path.iterdir()) == ["old.onnx", "safe.npz"]
