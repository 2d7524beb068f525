"""The same episodes give the same model, whatever wrote them."""

import gzip
import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from brink_fixtures import run_json
from brink_logs import (
    EPISODES,
    FATAL,
    FEATURES,
    arrays,
    interleave,
    listed,
    save,
    save_records,
    spread,
    states,
    transitions,
)

STATES, STEPS = states(), transitions()
SUMMARY = ("epsilon", "transitions", "episodes", "fatal_episodes", "nodes", "edges", "fatal_nodes", "risky_nodes")


@pytest.fixture(scope="module")
def same(tmp_path_factory):
    """Return a check that a log gives the model of Brink's own layout, and no warning."""
    folder = tmp_path_factory.mktemp("reference")
    np.savez(folder / "log.npz", **arrays())

    def model(*arguments, **options):
        summary = run_json("analyze", *arguments, "--episodes", folder / "log.npz", **options)
        return {name: summary[name] for name in SUMMARY}, [e["peak_risk"] for e in summary["explained_episodes"]]

    expected = model(folder / "log.npz")
    assert expected[0]["transitions"] == len(STEPS)
    assert 5 < expected[0]["fatal_episodes"] == sum(e.end == "fatal" for e in EPISODES) < 35

    # A producer is a hash of a file's batches. Where they are the very same, there is no need to build the model.
    producer = run_json("inspect", folder / "log.npz")["files"][0]["producer"]

    def check(*arguments, **options):
        found = run_json("inspect", *arguments, **options)
        assert found["warnings"] == []
        assert "unlabelled" not in found
        if [file["producer"] for file in found["files"]] != [producer]:
            assert model(*arguments, **options) == expected

    return check


def padded(action, **others):
    """State rows with no blank and no end column, as arrays hold them."""
    return STATES.drop(columns="end").fillna({"action": action, "reward": 0}).assign(**others)


LAST = STATES.end.notna()
TERMINATED = LAST & (STATES.end != "truncated")
WITH_ENDS = {
    "states": STATES,
    "states interleaved": interleave(STATES),
    "states shuffled": STATES.sample(frac=1, random_state=0),
    "states newest first": STATES[::-1],
    "states without steps": STATES.drop(columns="step"),
    "states without ids": STATES.drop(columns=["episode", "step"]),
    "states by environment": interleave(STATES).drop(columns=["episode", "step"]),
    "states with text ids": STATES.assign(episode="run " + STATES.episode.astype(str), step=STATES.step + 1),
    "states with the step that led there": STATES.assign(
        action=STATES.action.shift(), reward=STATES.reward.shift().fillna(0)
    ),
    "transitions with a flag": STEPS.assign(fatal=STEPS.reward < 0),
}
WITH_RULE = {
    "transitions": STEPS,
    "transitions interleaved": interleave(STEPS).drop(columns=["env", "step"]),
    "transitions shuffled": STEPS.sample(frac=1, random_state=0),
    "transitions without ids": STEPS.drop(columns=["episode", "step"]),
    "transitions by environment": interleave(STEPS).drop(columns=["episode", "step"]),
    "transitions in numbered columns": spread(STEPS, obs="obs_{}", next_obs="next_obs_{}"),
    "states padded": padded(0, terminated=TERMINATED),
    "states padded at the start": padded(0, terminated=TERMINATED).assign(
        action=STATES.action.shift().fillna(0), reward=STATES.reward.shift().fillna(0)
    ),
}


@pytest.mark.parametrize("extension", ["csv", "tsv", "jsonl", "parquet", "npz"])
@pytest.mark.parametrize("layout", WITH_ENDS | WITH_RULE)
def test_each_layout_in_each_format(same, tmp_path, layout, extension):
    same(save((WITH_ENDS | WITH_RULE)[layout], tmp_path / f"log.{extension}"), *(FATAL if layout in WITH_RULE else ()))


@pytest.mark.parametrize("extension", ["csv", "jsonl", "parquet", "npz"])
def test_gzip_and_standard_input(same, tmp_path, extension):
    path, packed = save(STATES, tmp_path / f"log.{extension}"), tmp_path / f"log.{extension}.gz"
    packed.write_bytes(gzip.compress(path.read_bytes()))
    same(packed)
    for piped in (path, packed):
        with piped.open("rb") as stdin:
            same("-", stdin=stdin)


@pytest.mark.parametrize(
    "table",
    [
        STATES,
        interleave(STATES),
        STATES.sample(frac=1, random_state=0),
        STATES.drop(columns="episode"),
        STEPS.drop(columns="step"),
        STEPS.drop(columns=["episode", "step"]),
    ],
    ids=["states", "interleaved", "shuffled", "steps alone", "ids alone", "flags alone"],
)
def test_a_folder_whose_files_are_cut_inside_episodes(same, tmp_path, table):
    extensions = ["csv", "parquet", "jsonl", "csv.gz"]
    for part, start in enumerate(range(0, len(table), 71)):
        save(table[start : start + 71], tmp_path / f"part-{part}.{extensions[part % 4]}")
    (tmp_path / "_SUCCESS").touch()
    (tmp_path / "notes.txt").write_text("not a log")
    same(tmp_path, *FATAL)


def test_a_folder_of_runs_that_number_their_episodes_alike(same, tmp_path):
    save(states(EPISODES[:25]), tmp_path / "a" / "log.csv")
    save(states(EPISODES[25:]), tmp_path / "b" / "log.csv")
    same(tmp_path)
    assert [file["agent"] for file in run_json("inspect", tmp_path)["files"]] == ["a/log", "b/log"]


def test_a_folder_with_a_file_for_each_episode(same, tmp_path):
    for number, e in enumerate(EPISODES):
        terminated = np.abs(e.rewards) == 100
        np.savez(tmp_path / f"{number}.npz", obs=e.states, actions=e.actions, rewards=e.rewards, terminals=terminated)
    same(tmp_path, *FATAL)
    assert {file["agent"] for file in run_json("inspect", tmp_path)["files"]} == {tmp_path.name}


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("dtype", ["<f2", "<f4", ">f4", "<f8", ">f8", "longdouble"])
def test_npz_of_any_float(same, tmp_path, dtype, order):
    np.savez_compressed(tmp_path / "log", **{name: np.array(a, dtype, order=order) for name, a in arrays().items()})
    same(tmp_path / "log.npz")


@pytest.mark.parametrize("dtype", ["?", "i1", "u1", ">i2", "u2", "i4", ">u4", "i8", "u8"])
def test_npz_of_any_integer(tmp_path, dtype):
    values = (np.arange(24).reshape(4, 2, 3) * 5 % 7 - 3).astype(dtype)
    for name, observations in {"as": np.asfortranarray(values), "plain": np.float32(values).reshape(4, 6)}.items():
        np.savez(tmp_path / name, observations=observations, episode_lengths=[3], episode_ends=[1])
    first, second = (run_json("inspect", tmp_path / f"{name}.npz")["files"][0] for name in ("as", "plain"))
    assert first["producer"] == second["producer"]


@pytest.mark.parametrize(
    "options",
    [
        {"compression": "zstd", "row_group_size": 50},
        {"compression": "gzip", "data_page_version": "2.0", "data_page_size": 256, "write_batch_size": 16},
        {"compression": "brotli", "use_dictionary": False, "use_compliant_nested_type": False},
        {"compression": "lz4", "version": "1.0"},
        {"compression": "none", "use_dictionary": False, "use_byte_stream_split": ["reward"]},
    ],
    ids=lambda options: options["compression"],
)
@pytest.mark.parametrize("vector", [pa.list_(pa.float32(), 3), pa.large_list(pa.float16())], ids=str)
def test_parquet_however_it_is_written(same, tmp_path, options, vector):
    table = pa.Table.from_pandas(STEPS.assign(episode=STEPS.episode.astype(str).astype("category")))
    for name in ("obs", "next_obs"):
        table = table.set_column(table.schema.get_field_index(name), name, table[name].cast(vector))
    pq.write_table(table, tmp_path / "log.parquet", **options)
    same(tmp_path / "log.parquet", *FATAL)


TEXTS = {
    "with the index": lambda: STATES.to_csv(),
    "German Excel": lambda: "\ufeffsep=;\r\n" + STATES.to_csv(index=False, sep=";", decimal=",", lineterminator="\r\n"),
    "tabs and decimal commas": lambda: STATES.to_csv(index=False, sep="\t", decimal=","),
    "bars": lambda: STATES.to_csv(index=False, sep="|"),
    "all quoted": lambda: STATES.to_csv(index=False, quoting=1, na_rep="NA"),
    "capitals and spaces": lambda: STATES.to_csv(index=False).upper().replace(",", ", "),
    "a title": lambda: "Cart, run 7\nExported,2031\n,,,,,,,\n" + STATES.to_csv(index=False).replace("\n", "\n\n"),
    "a header over the header": lambda: "where,,state,,,step,,\n" + STATES.to_csv(index=False),
    "a JSON array": lambda: STATES.to_json(orient="records", indent=2, double_precision=15),
    "Python's NaN": lambda: "\n".join(json.dumps(row) for row in STATES.to_dict("records")),
}


@pytest.mark.parametrize("kind", TEXTS)
def test_text_as_people_save_it(same, tmp_path, kind):
    (tmp_path / "log").write_text(TEXTS[kind](), newline="")
    same(tmp_path / "log")


def test_utf16_printed_arrays_and_savetxt(same, tmp_path):
    STATES.to_csv(tmp_path / "excel.txt", index=False, sep="\t", encoding="utf-16")
    same(tmp_path / "excel.txt")
    with np.printoptions(floatmode="unique", linewidth=20):
        STEPS.to_csv(tmp_path / "printed.csv")
    same(tmp_path / "printed.csv", *FATAL)
    STEPS.assign(obs=STEPS.obs.map(list), next_obs=STEPS.next_obs.map(tuple)).to_csv(tmp_path / "items.csv")
    same(tmp_path / "items.csv", *FATAL)
    numbers = spread(STEPS, obs="s{}", next_obs="next_s{}").astype(float)
    np.savetxt(tmp_path / "numbers.txt", numbers, header=" ".join(numbers.columns))
    same(tmp_path / "numbers.txt", *FATAL)


def test_d4rl(same, tmp_path):
    names = {"obs": "observations", "next_obs": "next_observations", "action": "actions", "reward": "rewards"}
    table = STEPS.drop(columns=["episode", "step"]).assign(**{"infos/qpos": STEPS.obs})
    table = table.rename(columns=names | {"terminated": "terminals", "truncated": "timeouts"})
    same(save(table, tmp_path / "log.npz"), "--fatal", "terminated && !truncated && reward < 0")


def test_imitation(same, tmp_path):
    own, terminal = arrays(), [e.end != "truncated" for e in EPISODES]
    indices, infos = np.cumsum(own["episode_lengths"])[:-1], np.array([{}] * len(STEPS))
    steps = {"acts": own["actions"], "rews": own["rewards"], "infos": infos}
    np.savez_compressed(tmp_path / "log", obs=own["observations"], indices=indices, terminal=terminal, **steps)
    same(tmp_path / "log.npz", *FATAL)

    # Its data sets on Hugging Face have a row for each episode.
    rows = [
        {
            "obs": e.states.tolist(),
            "acts": e.actions,
            "infos": ["{}"] * len(e.actions),
            "terminal": t,
            "rews": e.rewards,
        }
        for e, t in zip(EPISODES, terminal, strict=True)
    ]
    pq.write_table(pa.Table.from_pylist(rows), tmp_path / "log.parquet", row_group_size=7)
    same(tmp_path / "log.parquet", *FATAL)
    same(save_records(rows, tmp_path / "log.jsonl"), *FATAL)


def test_rllib(same, tmp_path):
    names = {"next_obs": "new_obs", "action": "actions", "reward": "rewards", "step": "t"}
    table = STEPS.rename(columns=names | {"terminated": "terminateds", "truncated": "truncateds"})
    table = table.drop(columns="episode").assign(
        eps_id=[f"{hash((episode, 1)) % 2**64:032x}" for episode in STEPS.episode],
        agent_id=None,
        module_id=None,
        action_dist_inputs=[np.zeros(3)] * len(table),
        action_logp=-np.log(3),
        weights_seq_no=0,
    )
    parts = [table[start : start + 200] for start in range(0, len(table), 200)]
    for number, part in enumerate(parts):
        save(part.drop(columns="t"), tmp_path / "new" / f"run-000001-{number:05}" / "0_000000_000000.parquet")
    same(tmp_path / "new", *FATAL)

    batches = [{"type": "SampleBatch"} | listed(part).to_dict("list") for part in parts]
    same(save_records(batches, tmp_path / "output.json"), *FATAL)


def test_lerobot(same, tmp_path):
    rows = padded(0)
    table = pd.DataFrame(
        {
            "observation.image": [{"bytes": b"\x89PNG\xff", "path": "frame.png"}] * len(rows),
            "observation.state": list(np.float32(rows[FEATURES])),
            "action": rows.action,
            "episode_index": rows.episode,
            "frame_index": rows.step,
            "timestamp": rows.step / 10,
            "next.reward": rows.reward,
            "next.done": TERMINATED,
            "next.success": STATES.end == "safe",
            "index": rows.index,
            "task_index": 0,
        }
    )
    for number, part in table.groupby(table.episode_index // 20):
        save(part, tmp_path / "data" / "chunk-000" / f"file-{number:03}.parquet")
    save(pd.DataFrame({"task_index": [0], "task": ["park"]}), tmp_path / "meta" / "tasks.jsonl")
    info = {"features": {"observation.state": {"shape": [3], "names": {"motors": FEATURES}}}}
    (tmp_path / "meta" / "info.json").write_text(json.dumps(info))
    same(tmp_path, *FATAL)
    assert run_json("inspect", tmp_path)["features"] == FEATURES


def sepsis(rows):
    names = {"episode": "traj", "action": "a:action", "reward": "r:reward"} | {name: f"o:{name}" for name in FEATURES}
    return rows.rename(columns=names).assign(**{"m:charttime": 7e9 + rows.step * 14400, "m:icustayid": rows.episode})


def test_the_sepsis_tables(same, tmp_path):
    same(save(sepsis(padded(0, terminated=TERMINATED)), tmp_path / "log.csv"), *FATAL)

    # The real ones have an action in every row, and no state after the last.
    found = run_json("inspect", save(sepsis(STATES[~LAST].drop(columns="end")), tmp_path / "log.csv"), *FATAL)
    assert (found["features"], found["transitions"], found["warnings"]) == (FEATURES, len(STEPS), [])
    assert found["fatal_episodes"] == sum(e.end == "fatal" for e in EPISODES)
    assert found["files"][0]["repeated_final_states"] == len(EPISODES)


def test_flags_map_other_names(tmp_path):
    names = {
        "episode": "stay",
        "step": "hour",
        "obs": "before",
        "next_obs": "after",
        "action": "dose",
        "reward": "gain",
    }
    table = STEPS.rename(columns=names | {"terminated": "over", "truncated": "late"})
    roles = {"episode": "stay", "step": "hour", "state": "before", "next-state": "after", "action": "dose"}
    roles |= {"reward": "gain", "terminated": "over", "truncated": "late"}
    flags = [f"--{role}-column={name}" for role, name in roles.items()]
    mapped = run_json("inspect", save(table, tmp_path / "mapped.csv"), *flags, *FATAL)
    usual = run_json("inspect", save(STEPS, tmp_path / "usual.csv"), *FATAL)
    assert mapped["files"][0]["producer"] == usual["files"][0]["producer"]


def test_ids_steps_rewards_and_flags_are_no_features(tmp_path):
    names = """index id row seed worker_id patientId t time time_s timestamp wall_time global_step total_steps
        step_count epoch episode_return episode_length cumulative_reward return done_flag success cost log_prob
        q_value discount"""
    table = STATES.assign(**{name: STATES.step * 2 for name in names.split()} | {"worker_id": 3, "T": STATES.x})
    assert run_json("inspect", save(table, tmp_path / "log.csv"))["features"] == [*FEATURES, "T"]


def test_features_are_matched_by_name_and_else_by_position(same, tmp_path):
    first = save(states(EPISODES[:20]), tmp_path / "first.csv")
    rest = states(EPISODES[20:])
    same(first, save(rest[rest.columns[::-1]], tmp_path / "reversed.csv"))
    np.savez(tmp_path / "unnamed", **arrays(EPISODES[20:]))
    same(first, tmp_path / "unnamed.npz")
    np.savez(tmp_path / "unnamed", **arrays(EPISODES[:20]))
    same(tmp_path / "unnamed.npz", save(rest, tmp_path / "named.csv"))
