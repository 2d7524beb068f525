"""What is wrong with a log is named, with its place and the fix."""

import base64
import gzip
import pickle

import numpy as np
import pandas as pd
import pytest
from brink_fixtures import run, run_json
from brink_logs import (
    EPISODES,
    FATAL,
    FEATURES,
    LIMIT,
    Episode,
    arrays,
    interleave,
    listed,
    save,
    save_records,
    states,
    transitions,
)

STATES, STEPS = states(), transitions()
FATAL_COUNT = sum(e.end == "fatal" for e in EPISODES)


def refusal(*arguments):
    done = run("analyze", *arguments, check=False)
    assert (done.returncode, done.stdout) == (1, "")
    assert done.stderr.startswith(f"brink: {arguments[0]}: "), done.stderr
    return done.stderr


def with_cell(table, row, column, value):
    table = table.astype({column: object})
    table.at[row, column] = value
    return table.infer_objects()


@pytest.mark.parametrize(
    ("extension", "place"),
    [
        ("csv", 'line 7, column "v"'),
        ("jsonl", 'row 6, column "v"'),
        ("parquet", 'row 6, column "v"'),
        ("npz", 'array "v", row 5'),
    ],
)
def test_a_missing_value(tmp_path, extension, place):
    message = refusal(save(with_cell(STATES, 5, "v", np.nan), tmp_path / f"log.{extension}"))
    assert f"{place}: the value is missing or NaN. Fill it in, or remove the row" in message


@pytest.mark.parametrize(
    ("table", "expected"),
    [
        (with_cell(STATES, 5, "v", "fast"), 'line 7, column "v": "fast" is not a number. Write it like'),
        (with_cell(STATES, 0, "v", "fast"), 'line 2, column "v": "fast" is not a number'),
        (with_cell(STATES, 5, "v", np.inf), 'line 7, column "v": the value is infinite'),
        (with_cell(STATES, 5, "reward", None), 'line 7, column "reward": the value is missing'),
        (with_cell(STATES, 5, "episode", None), 'line 7, column "episode": the value is missing'),
        (with_cell(STATES, 5, "step", 4), 'line 7, column "step": the episode has step 4 twice, here and at line 6'),
        (with_cell(STATES, 5, "episode", "Total"), 'line 7: the row "Total" sums up the others'),
        (STATES.replace("safe", "parked"), '"parked" is not fatal, safe or truncated'),
        (with_cell(STEPS, 5, "obs", np.zeros(2)), 'line 7, column "obs": it has 2 values, but the first row has 3'),
        (with_cell(STEPS, 5, "terminated", "maybe"), 'line 7, column "terminated": "maybe" is not a flag'),
        (STEPS.assign(action_probs=STEPS.obs), 'line 2, column "action_probs": the probabilities are negative'),
        (STATES[["x", "v"]], "no column says where an episode ends. Name its id with --episode-column"),
        (STATES[:0], "the file has no rows"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_table(tmp_path, table, expected):
    assert expected in refusal(save(table, tmp_path / "log.csv"))


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (
            lambda a: {"observations": a["observations"][:-1]},
            'array "observations" has 971 rows, but "episode_lengths"',
        ),
        (lambda a: {"rewards": a["rewards"][:-1]}, '"rewards" has 931 rows, but there are 932 steps'),
        (lambda a: {"episode_ends": a["episode_ends"][:-1]}, '"episode_ends" has 39 rows, but there are 40 episodes'),
        (lambda a: {"episode_ends": a["episode_ends"] + 3}, "is not 0 (truncated), 1 (fatal) or 2 (safe)"),
        (lambda a: {"episode_lengths": -a["episode_lengths"]}, 'array "episode_lengths", row 0'),
        (lambda a: {"feature_names": ["x", "v"]}, '"feature_names" has 2 names, but "observations" has 3 values'),
        (
            lambda a: {"observations": a["observations"] * [1, np.nan, 1], "feature_names": ["x", "v", "tilt"]},
            'array "observations", row 0 (episode 0, step 0), feature "v": the value is missing or NaN',
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_arrays(tmp_path, change, expected):
    np.savez(tmp_path / "log", **arrays() | change(arrays()))
    assert expected in refusal(tmp_path / "log.npz")


def test_arrays_of_unequal_length(tmp_path):
    flat = {"observations": np.stack(STEPS.obs), "actions": STEPS.action, "terminals": STEPS.terminated[:-1]}
    np.savez(tmp_path / "log", **flat)
    assert '"terminals" has 931 rows, but "observations" has 932' in refusal(tmp_path / "log.npz", *FATAL)
    np.savez(tmp_path / "log", episode=STATES.episode, x=STATES.x, v=STATES.v[:-5])
    assert '"v" is left out: it has 967 rows' in run("inspect", tmp_path / "log.npz").stdout


@pytest.mark.parametrize(
    ("extension", "expected"),
    [
        (
            "parquet",
            "the Parquet file has no footer, so it is cut off or its writer was never closed. Close the writer",
        ),
        ("npz", "the .npz file is cut off"),
        ("csv", "line 973 has 5 cells, but the header on line 1 has 8"),
        ("jsonl", "row 972 is cut off"),
        ("csv.gz", "the gzip data cannot be unpacked"),
    ],
)
def test_a_file_that_is_cut_off(tmp_path, extension, expected):
    path = save(STATES, tmp_path / f"log.{extension}")
    path.write_bytes(path.read_bytes()[:-15])
    assert expected in refusal(path)


@pytest.mark.parametrize("copies", [1, 400], ids=["small", "large"])
def test_a_flipped_bit_in_an_npz(tmp_path, copies):
    np.savez(path := tmp_path / "log.npz", **arrays(EPISODES * copies))
    data = bytearray(path.read_bytes())
    data[data.index(EPISODES[3].states.tobytes())] ^= 1
    path.write_bytes(data)
    assert 'array "observations": the data is cut off or damaged' in refusal(path)


def test_a_fault_in_a_folder_names_its_file(tmp_path):
    save(STATES[:10], tmp_path / "part-0.csv")
    save(pd.concat([STATES[10:], STATES[5:6].assign(x=0.5)]), tmp_path / "part-1.csv")
    message = run("analyze", tmp_path, check=False).stderr
    assert f'{tmp_path}/part-1.csv, line 964, column "step": the episode has step 5 twice' in message
    assert f"here and at {tmp_path}/part-0.csv, line 7" in message


def test_compressed_rllib_observations(tmp_path):
    packed = base64.b64encode(b"\x04\x22\x4d\x18\x68\x40" + pickle.dumps(np.zeros(3))).decode()
    table = STEPS.rename(columns={"episode": "eps_id", "next_obs": "new_obs"}).assign(obs=packed, new_obs=packed)
    batch = {"type": "SampleBatch", "obs": packed, "actions": [0, 1], "rewards": [1, 1], "eps_id": [7, 7]}
    for path in (save(table, tmp_path / "log.parquet"), save_records([batch], tmp_path / "output.json")):
        message = refusal(path, *FATAL)
        assert 'column "obs" holds compressed RLlib observations' in message
        assert "output_compress_columns=[]" in message
    episodes = pd.DataFrame({"item": [b"\x8b\xa3id_"]})
    assert "output_write_episodes=False" in refusal(save(episodes, tmp_path / "episodes.parquet"))


@pytest.mark.parametrize("extension", ["npz", "parquet", "jsonl", "csv"])
@pytest.mark.parametrize("image", [np.zeros((7, 7, 3), int), np.zeros((84, 84), int)], ids=["colour", "grey"])
def test_image_observations(tmp_path, extension, image):
    table = listed(STEPS[:3].assign(obs=[image] * 3, next_obs=[image] * 3))
    message = refusal(save(table, tmp_path / f"log.{extension}"), *FATAL)
    assert f'column "obs" holds images (shape [{" ".join(map(str, image.shape))}])' in message
    assert "Log the simulator's state or an embedding" in message


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


def test_a_pickle_is_never_loaded(tmp_path):
    traps = np.array([Trap(tmp_path / "sprung")] * len(STATES))
    np.savez(tmp_path / "beside", **arrays(), infos=traps)
    assert run_json("analyze", tmp_path / "beside.npz")["episodes"] == len(EPISODES)
    for name in ("observations", "actions", "feature_names"):
        np.savez(tmp_path / name, **arrays() | {name: traps})
        assert "pickle" in refusal(tmp_path / f"{name}.npz")
    (tmp_path / "log.pkl.gz").write_bytes(gzip.compress(pickle.dumps(traps)))
    assert "a pickle, which Brink never loads" in refusal(tmp_path / "log.pkl.gz")
    assert not (tmp_path / "sprung").exists()


DONE = STEPS.terminated | STEPS.truncated
UNLABELLED = STEPS.drop(columns="reward")


@pytest.mark.parametrize(
    ("table", "shown", "suggestion", "fatal"),
    [
        (STEPS, f"The last reward runs from -100 (in {FATAL_COUNT})", "reward <= -100", FATAL_COUNT),
        (UNLABELLED, f"Of 40 episodes, {STEPS.terminated.sum()} terminated", "terminated", STEPS.terminated.sum()),
        (
            UNLABELLED.drop(columns=["terminated", "truncated"]).assign(done=DONE),
            f"end before step {LIMIT}",
            f"terminated && length < {LIMIT}",
            sum(len(e.actions) < LIMIT for e in EPISODES),
        ),
        (
            UNLABELLED.assign(outcome=np.where(STEPS.reward < 0, "crash", "ok")),
            f'"crash" in {FATAL_COUNT}',
            'outcome == "crash"',
            FATAL_COUNT,
        ),
    ],
    ids=["reward", "flag", "time limit", "word"],
)
@pytest.mark.parametrize("files", [1, len(EPISODES)])
def test_what_is_fatal_is_never_guessed(tmp_path, table, shown, suggestion, fatal, files):
    for number, part in table.groupby(table.episode % files):
        path = save(part, tmp_path / f"{number}.csv")
    log = path if files == 1 else tmp_path
    message = refusal(log)
    assert "no column says which episodes were fatal" in message
    assert shown in message
    assert message.endswith(f"--fatal '{suggestion}'\n")
    assert message.removeprefix("brink: ") in run("inspect", log).stdout
    assert run_json("analyze", log, "--fatal", suggestion)["fatal_episodes"] == fatal


def changed(change):
    """The state rows of the episodes, after change(episode, the next one)."""
    return states([change(e, EPISODES[(i + 1) % len(EPISODES)]) for i, e in enumerate(EPISODES)])


def reset_as_final(e, following):
    return Episode(np.vstack([e.states[:-1], following.states[0]]), e.actions, e.rewards, e.end)


def zero_padded(e, _):
    spare = (0, LIMIT + 2 - len(e.actions))
    return Episode(np.pad(e.states, (spare, (0, 0))), np.pad(e.actions, spare), np.pad(e.rewards, spare), "safe")


TIMED_OUT = STATES.assign(end=STATES.end.replace({"truncated": "fatal", "fatal": "safe"}))
SIGNS = {
    "end in the state that the next episode starts in": changed(reset_as_final),
    f"fatal episodes have the same length, {LIMIT} steps": TIMED_OUT,
    f"fatal episodes have the greatest length, {LIMIT} steps": STATES.replace("truncated", "fatal"),
    "jumps back to where episodes start": STATES[FEATURES].assign(episode=STATES.episode // 4, end=None),
    '"tilt" jumps inside an episode': with_cell(STATES, 100, "tilt", 40.0),
    "end in all-zero states": changed(zero_padded),
    "1 of its rows do not follow from the row before (first: line 7)": STATES.drop(index=5),
    "do not follow from the row before": interleave(STEPS.assign(fatal=False)).drop(columns=["episode", "step", "env"]),
    "a single row that is no first step (first: line 7)": with_cell(STATES, 5, "episode", 77),
    "A feature may have been taken for an id": STATES.rename(columns={"tilt": "rank"}),
    "under the id of an episode that has ended": STATES.assign(episode=0),
}


@pytest.mark.parametrize("sign", SIGNS)
def test_each_sign_of_damage_is_shown_by_inspect_and_by_every_load(tmp_path, sign):
    path = save(SIGNS[sign], tmp_path / "log.csv")
    assert sign in run("inspect", path).stdout
    assert sign in run("analyze", path).stderr


def test_a_state_that_jumps_away_and_back_is_no_reset(tmp_path):
    spikes = STATES.assign(tilt=STATES.tilt.mask(STATES.index % 97 == 5, 2.5))
    assert "jumps back" not in run("inspect", save(spikes[spikes.episode > 5], tmp_path / "log.csv")).stdout


def test_signs_show_across_the_files_of_a_folder(tmp_path):
    for number, rows in changed(reset_as_final).groupby("episode"):
        save(rows, tmp_path / f"{number}.csv")
    assert "end in the state that the next episode starts in" in run("inspect", tmp_path).stdout


@pytest.mark.parametrize(
    "text",
    [
        "episode,step,x,end\n0,0,0,\n0,1,10,\n0,3,30,\n0,4,40,fatal\n",
        "obs,next_obs,fatal\n0,10,0\n30,40,1\n",
    ],
    ids=["a missing step", "another state"],
)
def test_no_edge_crosses_a_gap(tmp_path, text):
    (tmp_path / "log.csv").write_text(text)
    summary = run_json("analyze", tmp_path / "log.csv", "--epsilon", 0.01)
    assert [summary[name] for name in ("nodes", "edges", "transitions", "episodes")] == [4, 2, 2, 1]
