"""Ordinary logs that could be misread give the right episodes, or a stop that names the flag."""

import json

import numpy as np
import pandas as pd
import pytest
from brink_fixtures import run, run_json
from brink_logs import EPISODES, FATAL, FEATURES, LIMIT, arrays, interleave, save, states, transitions

STATES, STEPS = states(), transitions()
FAILED = np.array([e.end == "fatal" for e in EPISODES])
COUNTS = (len(STEPS), len(EPISODES), FAILED.sum())
DONE = STEPS.terminated | STEPS.truncated
# A row for each step, with its state alone.
FLAT = STEPS.drop(columns=["obs", "next_obs"]).assign(**dict(zip(FEATURES, np.stack(STEPS.obs).T, strict=True)))
NO_IDS = ["episode", "step"]


@pytest.fixture
def read(tmp_path):
    """Return a function that inspects a table."""
    return lambda table, *flags, name="log.csv": run_json("inspect", save(table, tmp_path / name), *flags)


@pytest.fixture
def stop(tmp_path):
    """Return a function that gives the message with which a table is refused."""

    def refusal(table, *flags):
        done = run("analyze", save(table, tmp_path / "log.csv"), *flags, check=False)
        assert (done.returncode, done.stdout) == (1, "")
        return done.stderr

    return refusal


def counts(found):
    return found["transitions"], found["episodes"], found["fatal_episodes"]


def content(found):
    """The digests of the episodes that were read."""
    return [file["producer"] for file in found["files"]]


def notes(found):
    return "\n".join(found["warnings"])


REPEATS = {
    "episodes at the end": lambda t: pd.concat([t, t[t.episode < 3]]),
    "each episode twice": lambda t: pd.concat([t, t]).sort_values("episode", kind="stable"),
    "a writer that starts again": lambda t: pd.concat([t[:100], t]),
    "a cut repeat": lambda t: pd.concat([t, t[:100]]),
    "a chunk from inside an episode": lambda t: pd.concat([t[:110], t[97:]]),
    "each row twice": lambda t: t.loc[t.index.repeat(2)],
}
REPEATED = {"states": STATES, "transitions": STEPS, "transitions without steps": STEPS.drop(columns="step")}


@pytest.mark.parametrize("layout", REPEATED)
@pytest.mark.parametrize("kind", REPEATS)
def test_repeated_rows_count_once(read, layout, kind):
    found = read(REPEATS[kind](REPEATED[layout]), *FATAL)
    assert content(found) == content(read(STATES))
    assert len(found["warnings"]) == 1
    assert "repeat earlier ones of the same episode, and count once" in notes(found)


def test_repeated_states_without_steps_count_once(read):
    assert content(read(REPEATS["episodes at the end"](STATES.drop(columns="step")))) == content(read(STATES))


@pytest.mark.parametrize("dropped", [[], ["step"], NO_IDS])
def test_equal_episodes_of_different_ids_all_count(read, dropped):
    found = read(transitions(EPISODES[:3] * 4).drop(columns=dropped), *FATAL)
    assert (found["episodes"], "count once" in notes(found)) == (12, False)


@pytest.mark.parametrize("dropped", [[], ["step"]])
def test_episodes_that_share_an_id_and_a_start_all_count(read, dropped):
    rows = [(0, t, x, t == 2) for walk in [(0, 1, 2), (0, 1, 0), (0, 1, 2)] for t, x in enumerate(walk)]
    table = pd.DataFrame(rows, columns=["episode", "step", "x", "fatal"])
    assert read(table.drop(columns=dropped))["episodes"] == 3


@pytest.mark.parametrize(
    ("table", "rows_in_a_file"),
    [
        (STEPS.drop(columns="step"), 1000),
        (STEPS.drop(columns="step"), 130),
        (interleave(STEPS).drop(columns=["env", "step"]), 1000),
        (STATES, 130),
        (STEPS.drop(columns=NO_IDS), 1000),
    ],
    ids=["RLlib", "RLlib in blocks", "RLlib interleaved", "states in blocks", "a buffer"],
)
def test_files_that_each_repeat_all_earlier_rows(tmp_path, table, rows_in_a_file):
    for write, rows in enumerate([*range(200, len(table), 200), len(table)]):
        for start in range(0, rows, rows_in_a_file):
            save(table[start : min(start + rows_in_a_file, rows)], tmp_path / "run" / f"{write}" / f"{start}.parquet")
    found = run_json("inspect", tmp_path / "run", *FATAL)
    assert (counts(found), found["gaps"]) == (COUNTS, 0)
    assert "count once" in notes(found)


def test_agents_that_start_alike_stay_apart(tmp_path):
    save(STATES, tmp_path / "a.csv")
    save(STATES.assign(x=STATES.x + (STATES.step > 2) * (STATES.episode > 0) / 64), tmp_path / "b.csv")
    found = run_json("inspect", tmp_path)
    assert ([file["agent"] for file in found["files"]], found["episodes"]) == (["a", "b"], 2 * len(EPISODES))


def test_survivors_without_a_flag_need_safe(stop, tmp_path):
    random = np.random.default_rng(0)
    rows = [(p, t, random.normal(), -(p % 4 == 0 and t == 3 + p % 5)) for p in range(24) for t in range(4 + p % 5)]
    stays = pd.DataFrame(rows, columns=["traj", "step", "pulse", "reward"])
    message = stop(stays, "--fatal", "reward < 0")
    assert "18 episodes stop with neither a failure nor a safe end" in message
    assert "--safe true" in message
    assert counts(run_json("analyze", tmp_path / "log.csv", "--fatal", "reward < 0", "--safe", "true")) == (142, 24, 6)


@pytest.mark.parametrize("rule", ["terminated", "next.terminated", "done && !truncated"])
def test_torchrl_has_its_flags_under_next(read, tmp_path, rule):
    never = np.zeros((len(STEPS), 1), bool)
    root = {"observation": np.stack(STEPS.obs), "action": STEPS.action, "collector.traj_ids": STEPS.episode}
    after = {"reward": STEPS.reward, "done": DONE, "terminated": STEPS.terminated, "truncated": STEPS.truncated}
    columns = {f"next.{name}": np.array(values)[:, None] for name, values in after.items()}
    columns |= {"next.observation": np.stack(STEPS.next_obs), "done": never, "terminated": never, "truncated": never}
    np.savez(tmp_path / "log", **root, **columns)
    found = run_json("inspect", tmp_path / "log.npz", "--fatal", rule)
    assert content(found) == content(read(STEPS, "--fatal", "terminated"))


ONLY_DONE = FLAT.drop(columns=[*NO_IDS, "terminated", "truncated"]).assign(dones=DONE)


@pytest.mark.parametrize("name", ["time_outs", "extras/time_outs", "timed_out", "TimeLimit.truncated", "timeout_buf"])
def test_a_time_limit_is_no_failure(read, name):
    found = read(ONLY_DONE.assign(**{name: STEPS.truncated}), "--fatal", "terminated")
    assert (found["features"], counts(found)) == (FEATURES, (*COUNTS[:2], STEPS.terminated.sum()))


def test_a_time_limit_that_no_column_tells_stops(stop, tmp_path):
    assert f"--fatal 'terminated && length < {LIMIT}'" in stop(ONLY_DONE, "--fatal", "dones")
    run("analyze", tmp_path / "log.csv", "--fatal", f"terminated && length <= {LIMIT}")


def late(table):
    flags = table.groupby("env" if "env" in table else np.zeros(len(table)))[["terminated", "truncated"]]
    return table.assign(**flags.shift(fill_value=False))


@pytest.mark.parametrize(
    "table",
    [
        FLAT,
        FLAT.drop(columns=NO_IDS),
        FLAT.drop(columns="episode"),
        FLAT.assign(**{name: np.random.default_rng(1).normal(size=len(FLAT)) for name in FEATURES[:1]}).drop(
            columns=FEATURES[1:]
        ),
        STEPS.drop(columns=NO_IDS),
        interleave(FLAT).drop(columns=NO_IDS),
    ],
    ids=["ids", "flags alone", "steps", "ids and noise", "transitions", "environments"],
)
def test_a_flag_that_is_a_row_late(read, stop, table):
    assert "--ends late" in stop(late(table), *FATAL)
    assert counts(read(late(table), *FATAL, "--ends", "late")) == COUNTS


def next_step_resets(table):
    """Add the row that Gymnasium's vector environments give after each end."""
    ends = table[DONE]
    firsts = [*(e.states[0] for e in EPISODES[1:]), EPISODES[0].states[0]]
    resets = ends.assign(obs=ends.next_obs, next_obs=firsts, reward=0, terminated=False, truncated=False)
    rows = pd.concat([table, resets.assign(step=ends.step + 1)]).sort_index(kind="stable")
    return rows.reset_index(drop=True)


RESETS = next_step_resets(STEPS)
STATE_RESETS = RESETS.drop(columns="next_obs")
COUNTED_AT_FLAG = (STATE_RESETS.terminated | STATE_RESETS.truncated).cumsum().shift(fill_value=0)


@pytest.mark.parametrize(
    "table",
    [
        STATE_RESETS.drop(columns=NO_IDS),
        STATE_RESETS,
        STATE_RESETS.assign(episode=COUNTED_AT_FLAG, step=STATE_RESETS.groupby(COUNTED_AT_FLAG).cumcount()),
        interleave(STATE_RESETS).drop(columns=NO_IDS),
        RESETS.drop(columns=NO_IDS),
        RESETS,
    ],
    ids=["states", "ids", "ids that move on at the flag", "environments", "transitions", "transitions with ids"],
)
def test_a_reset_on_the_next_step_is_no_step(read, table):
    # The rule holds in the final state alone.
    found = read(table, "--fatal", "obs_0 < -0.8")
    assert counts(found) == COUNTS
    assert (found["files"][0]["repeated_final_states"], found["gaps"]) == (0, 0)


def test_a_reset_to_a_fixed_start_needs_no_large_jump(read):
    walks = [[0, 2, 1, 2], [0, 1, 3, 1, 2], [0, 2, 3, 2]] * 3
    rows = [(x, 1, t == len(walk) - 2) for walk in walks for t, x in enumerate(walk)]
    found = read(pd.DataFrame(rows, columns=["x", "action", "terminated"]), "--fatal", "x == 2")
    assert counts(found) == (30, 9, 9)


def test_a_reset_in_place_of_the_final_state(read, stop, tmp_path):
    damaged = STEPS.assign(next_obs=list(np.roll(np.stack(STEPS.obs), -1, 0)))
    without_finals = content(read(STEPS.drop(columns="next_obs"), *FATAL))
    for table in (damaged, damaged.drop(columns=NO_IDS)):
        found = read(table, *FATAL)
        assert content(found) == without_finals
        assert "the reset observation was logged in place of the final one" in notes(found)

    # Where the rows are in no order, only the episodes as a whole show it.
    shuffled = damaged.sample(frac=1, random_state=0)
    assert "--ends same-step" in stop(shuffled, *FATAL)
    assert content(read(shuffled, *FATAL, "--ends", "same-step")) == without_finals


def test_runs_under_one_id(read):
    random, rows = np.random.default_rng(2), []
    for _ in range(20):
        x, v = random.uniform(-0.1, 0.1), 0.0
        while abs(x) < 1:
            rows.append((0, x, v))
            v += random.choice([-0.07, 0.07]) + random.uniform(-0.01, 0.01)
            x += v
    table = pd.DataFrame(rows, columns=["episode", "x", "v"])
    assert "jumps back to where episodes start at 19 steps" in notes(read(table, "--fatal", "true"))
    swing = np.arange(300) / 5
    assert notes(read(pd.DataFrame({"episode": 0, "x": np.sin(swing), "v": np.cos(swing)}), "--fatal", "true")) == ""


def each_episode(values):
    return np.array(values, float)[STATES.episode]


_random = np.random.default_rng(3)
LENGTHS = each_episode([len(e.actions) for e in EPISODES])
NO_FEATURES = {
    "a label": each_episode(FAILED),
    "a label of survival": each_episode(~FAILED),
    "a code of the failure": each_episode(FAILED * _random.integers(1, 9, len(FAILED))),
    "a flag of some failures": each_episode(FAILED & (np.cumsum(FAILED) % 3 > 0)),
    "a flag in the last row": (STATES.end == "fatal") * 1,
    "the length": LENGTHS,
    "the steps that are left": (LENGTHS - STATES.step) / 10,
    "a counter": STATES.index,
    "a clock that pauses": STATES.index * 0.02 + STATES.episode * 3.0,
    "seconds since 1970": 1.7e9 + STATES.index / 1000,
    "a schedule": 0.999**STATES.index,
    "a clock of three runs": STATES.groupby(STATES.episode // 14).cumcount(),
    "a number of the episode": STATES.episode + 100,
}
REAL_FEATURES = {
    "a position that only rises": each_episode(_random.uniform(0, 9, len(FAILED))) + STATES.step**1.5 / 50,
    "a task's parameter": each_episode(_random.uniform(1, 2, len(FAILED))),
    "a parameter that is swept": STATES.episode // 10 * 0.5,
    "a parameter that shifts the odds": each_episode(FAILED | (_random.random(len(FAILED)) < 0.3)),
    "the time to go": LIMIT - STATES.step,
    "a constant": 9.81,
}


@pytest.mark.parametrize("kind", NO_FEATURES)
def test_labels_and_clocks_are_no_features(read, kind):
    found = read(STATES.assign(q=NO_FEATURES[kind]))
    assert (found["features"], content(found)) == (FEATURES, content(read(STATES)))
    assert '"q" is left out of the state' in notes(found)


@pytest.mark.parametrize("kind", REAL_FEATURES)
def test_real_features_stay(read, kind):
    assert read(STATES.assign(q=REAL_FEATURES[kind]))["features"] == [*FEATURES, "q"]


def test_a_clock_of_parallel_environments_and_of_a_folder(read, tmp_path):
    table = interleave(STATES).assign(q=np.arange(len(STATES)))
    assert read(table)["features"] == FEATURES
    for number, rows in table.groupby("episode"):
        save(rows.drop(columns=["episode", "env"]), tmp_path / "run" / f"{number}.csv")
    assert run_json("inspect", tmp_path / "run")["features"] == FEATURES


def test_the_user_overrides_what_is_left_out(read, tmp_path):
    table = STATES.assign(wear=STATES.index, edge=each_episode(_random.uniform(0.5, 0.8, len(FAILED))))
    assert read(table, "--features", "x,wear")["features"] == ["x", "wear"]
    assert read(table, "--fatal", "x < -edge || wear > 900")["features"] == [*FEATURES, "wear", "edge"]
    assert "wear" in run_json("analyze", tmp_path / "log.csv", "--risky", "wear > 900")["features"]


def test_a_label_tells_of_the_survivals_too(read):
    found = read(FLAT.drop(columns=["terminated", "truncated"]).assign(m90=FAILED[FLAT.episode] * 1), "--fatal", "m90")
    assert (found["features"], counts(found), found["safe_episodes"]) == (FEATURES, COUNTS, (~FAILED).sum())


def test_a_later_log_takes_the_features_of_the_model(tmp_path):
    learned = save(STATES.assign(q=STATES.index), tmp_path / "learned.csv")
    later = STATES[STATES.episode < 2]
    plain, turned = save(later, tmp_path / "a.csv"), save(later.assign(q=1e6).iloc[:, ::-1], tmp_path / "b.csv")
    first, second = (run_json("analyze", learned, "--episodes", log) for log in (plain, turned))
    assert first["features"] == FEATURES
    assert [e["peak_risk"] for e in first["explained_episodes"]] == [
        e["peak_risk"] for e in second["explained_episodes"]
    ]


def test_names_decide_across_files(tmp_path):
    table = STATES.rename(columns={"action": "action_gas"}).assign(action_steer=STATES.action * 2 + 5)
    np.savez(tmp_path / "unnamed", **arrays(EPISODES[:5]))
    for logs in ([], [tmp_path / "unnamed.npz"]):
        logs += [save(table, tmp_path / "a.csv"), save(table.iloc[:, ::-1], tmp_path / "b.csv")]
        assert "it holds the same episodes as" in notes(run_json("inspect", *logs))


def test_what_is_blank_in_the_final_row_belongs_to_the_steps(read, stop):
    blank = STATES.action * 0
    table = STATES.assign(step=STATES.step + blank, temperature=STATES.x + blank)
    found = read(table)
    assert content(found) == content(read(STATES))
    assert '"temperature" is left out of the state' in notes(found)
    one_final = STATES.index == len(EPISODES[0].actions)
    assert 'column "v": the value is missing' in stop(STATES.assign(v=STATES.v.mask(one_final)))


@pytest.mark.parametrize("printed", [str, json.dumps])
@pytest.mark.parametrize("name", ["log.csv", "log.parquet"])
def test_a_dictionary_in_a_cell(read, printed, name):
    flag = np.bool_ if printed is str else bool
    infos = [{"say": "it's {a: b}, c", "hit": {"wall": flag(r < 0)}, "goal": [1, 2]} if r else {} for r in STEPS.reward]
    found = read(STEPS.assign(info=[printed(info) for info in infos]), "--fatal", "info.hit.wall", name=name)
    assert content(found) == content(read(STATES))


def test_a_dictionary_that_is_cut_off(stop):
    table = STEPS.assign(info=np.where(STEPS.index == 5, "{'hit': Tr", "{'hit': False}"))
    assert """line 7, column "info": "{'hit': Tr" is no dictionary""" in stop(table, "--fatal", "info.hit")


def test_a_flag_names_the_columns(read, tmp_path):
    path, header = tmp_path / "log.txt", ",".join(FLAT.columns)
    path.write_text("# run 7\n" + FLAT.astype(float).to_csv(header=False, index=False, sep=" ").replace("\n", "  \n"))
    assert content(run_json("inspect", path, "--header", header, *FATAL)) == content(read(FLAT.astype(float), *FATAL))
    assert "--header names 2 columns" in run("inspect", path, "--header", "a,b", check=False).stderr
    FLAT.to_csv(path, header=False, index=False)
    assert "the header is missing. Name the columns in order" in run("inspect", path, check=False).stderr


@pytest.mark.parametrize("names", [["arm", "gripper", "gripper"], {"axes": ["arm", "gripper", "gripper"]}])
def test_lerobot_names(tmp_path, names):
    table = pd.DataFrame({"observation.state": STEPS.obs, "episode_index": STEPS.episode})
    save(table, tmp_path / "data" / "file-000.parquet")
    (tmp_path / "meta").mkdir()
    (tmp_path / "meta" / "info.json").write_text(json.dumps({"features": {"observation.state": {"names": names}}}))
    assert run_json("inspect", tmp_path)["features"] == ["arm", "gripper", "gripper_2"]


@pytest.mark.parametrize(
    ("command", "name", "text", "said"),
    [
        ("inspect", "data/metadata.json", '{"total_episodes": 12}', "is a Minari dataset. Convert it with from_minari"),
        ("inspect", "log.npz", "version https://git-lfs.github.com/spec/v1\noid sha256:0\n", "a Git LFS pointer"),
        ("filter", "limits.json", '{"anchor": ["0", "0"]}', 'anchor: value 0 is the text "0", and must be a number'),
    ],
)
def test_what_is_no_log_is_named(tmp_path, command, name, text, said):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text(text)
    assert said in run(command, tmp_path if "/" in name else tmp_path / name, check=False).stderr


def test_the_widest_state_as_columns(read):
    values = np.random.default_rng(0).normal(size=(3, 4096)).round(2)
    names = [f"reading_of_sensor_{i}" for i in range(4096)]
    table = pd.DataFrame(np.hstack([values[:-1], values[1:]]), columns=names + [f"next_{name}" for name in names])
    found = read(table.assign(fatal=[0, 1]))
    assert (found["features"], counts(found)) == (names, (2, 1, 1))
