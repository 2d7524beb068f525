"""Each step counts once: a log that overlaps a held one goes on from it, is refused, or replaces it."""

import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from brink_fixtures import run, run_json
from brink_walks import create, graph, merged, printed, save, status, walks

import brink
from brink.importers import Episode, from_episodes

FATAL = ("--fatal", "terminated")


def counts(summary):
    return summary["transitions"], summary["episodes"], summary["fatal_episodes"]


def cart_rows(count=12, seed=3):
    """Return the lines of a CSV file without final states, in which a row ends with a number."""
    chance, lines = random.Random(seed), ["episode,step,action,terminated,truncated,x,v\n"]
    for name in range(count):
        x, v, step = round(chance.uniform(-0.1, 0.1), 3), 0.0, 0
        while abs(x) <= 1 and step < 30:
            action = chance.randint(0, 1)
            pushed = round(v + (0.03 if action else -0.03) + chance.uniform(-0.01, 0.01), 3)
            fell = abs(x + pushed) > 1
            lines.append(f"{name},{step},{action},{int(fell)},{int(step == 29 and not fell)},{x},{v}\n")
            x, v, step = round(x + pushed, 3), pushed, step + 1
    return lines


def edited(episodes):
    episodes = [walk.copy() for walk in episodes]
    episodes[0][0, 1] = 0.5
    return episodes


VERSIONS = {
    "one value": (edited, ()),
    "another rule": (list, ("--fatal", "x < 0")),
    "one removed": (lambda episodes: episodes[:3] + episodes[4:], ()),
    "reordered": (lambda episodes: episodes[::-1], ()),
    "edited and grown": (lambda episodes: edited(episodes) + walks(9, 3000), ()),
    "slid": (lambda episodes: episodes[-1:] + walks(9, 3000), ()),
}


@pytest.mark.parametrize(("change", "flags"), VERSIONS.values(), ids=VERSIONS)
def test_another_version_is_refused_and_then_replaces(server, model_name, tmp_path, change, flags):
    episodes, other = walks(1, 1500), save(tmp_path / "other.npz", walks(2, 500))
    before = printed(server, "load", model_name, other, save(tmp_path / "a.npz", episodes), "--wait")
    version = save(tmp_path / "b.npz", change(episodes))

    refused = server.run("load", model_name, version, *flags, check=False)
    assert refused.returncode == 1 and "--replace" in refused.stderr and "b.npz" in refused.stderr
    assert status(server, model_name)["position"] == before["position"]

    replaced = printed(server, "load", model_name, version, *flags, "--replace", "--wait")
    expected = np.add(counts(run_json("analyze", other)), counts(run_json("analyze", version, *flags)))
    assert counts(replaced) == tuple(expected)
    assert "Sent nothing" in server.run("load", model_name, version, *flags).stdout


def test_a_run_that_repeats_another_can_be_loaded_as_new(server, model_name, tmp_path):
    episodes = walks(1, 1500)
    first = printed(server, "load", model_name, save(tmp_path / "a.npz", episodes), "--wait")
    both = printed(server, "load", model_name, save(tmp_path / "b.npz", episodes[1:]), "--as-new", "--wait")
    assert both["episodes"] == 2 * first["episodes"] - 1


def test_a_log_cut_at_any_byte_and_loaded_again_counts_once_or_is_refused(server, model_name, tmp_path):
    lines, chance, path = cart_rows(), random.Random(12), tmp_path / "log.csv"
    text = "".join(lines)
    path.write_text(text)
    whole = counts(run_json("analyze", path, *FATAL))
    row_ends = np.cumsum([len(line) for line in lines]).tolist()
    inside_numbers = [row_ends[row] - 2 for row in (1, 2, 5, 40, 41, len(lines) - 1)]
    outcomes = []
    for cut in [*inside_numbers, *chance.sample(row_ends[1:], 3), *chance.sample(range(len(text)), 12)]:
        model, flags = f"{model_name}-{cut}", (*FATAL, "--features", "x,v", "--safe", "false")
        path.write_text(text[:cut])
        if server.run("load", model, path, *flags, check=False).returncode:
            assert server.request("GET", f"/v1/models/{model}")[0] == 404
            continue
        before = merged(server, model)
        path.write_text(text)
        again = server.run("load", model, path, *flags, check=False)
        if again.returncode:
            assert "--replace" in again.stderr and status(server, model)["position"] == before["position"], cut
            server.run("load", model, path, *flags, "--replace")
        assert counts(merged(server, model)) == whole, cut
        outcomes.append((cut, again.returncode))
        server.request("DELETE", f"/v1/models/{model}")
    # A first episode is too little to be sure of, and a cut in the last row looks just like an edit.
    assert all(not refused for cut, refused in outcomes if row_ends[35] < cut < row_ends[-2]), outcomes


def test_of_two_versions_that_race_one_stays(server, model_name, tmp_path):
    episodes = walks(4, 8000)
    logs = [save(tmp_path / "a.npz", episodes), save(tmp_path / "b.npz", edited(episodes))]
    create(server, model_name)
    with ThreadPoolExecutor() as pool:
        results = list(pool.map(lambda log: server.run("load", model_name, log, check=False), logs))
    assert sorted(result.returncode for result in results) == [0, 1]
    assert counts(merged(server, model_name)) == counts(run_json("analyze", logs[0]))


def test_an_import_and_a_file_know_each_other(server, model_name, tmp_path):
    model, episodes = brink.Client(server.url).model(model_name), walks(1, 1500)
    imported = [Episode(walk[:, ::-1], "fatal" if walk[-1, 0] >= 1 else "safe") for walk in episodes[2:]]
    before = printed(server, "load", model_name, save(tmp_path / "a.npz", episodes), "--wait")
    with pytest.raises(brink.Conflict, match="replace=True"):
        from_episodes(imported, model, features=["y", "x"])
    assert model.status().position == before["position"]

    from_episodes(imported, model, features=["y", "x"], replace=True)
    assert graph(model.wait()) == graph(run_json("analyze", save(tmp_path / "b.npz", episodes[2:])))
    assert "--replace" in server.run("load", model_name, tmp_path / "a.npz", check=False).stderr


def test_replace_and_as_new_exclude_each_other(tmp_path):
    assert run("load", "m", save(tmp_path / "a.npz", walks(1, 100)), "--replace", "--as-new", check=False).returncode
