"""Recording to a file: its name, and what is left of it after a kill."""

import numpy as np
import pytest
from brink_episodes import Counter, crashed, play, read
from brink_scripts import python, script, steps_in

import brink
from brink import batch


def test_import_is_light_and_gym_loads_on_first_use(tmp_path):
    code = "import brink, sys; assert not {'gymnasium', 'torch', 'h5py'} & set(sys.modules); brink.gym.Recorder"
    assert python(tmp_path, "-c", code).stderr == ""


def test_a_rerun_keeps_the_earlier_log(tmp_path, caplog):
    for steps in (3, 4):
        with brink.gym.Recorder(Counter(), to=tmp_path / "run.npz", fatal=crashed) as env:
            play(env, steps)
    assert len(read(tmp_path / "run.npz")[0]["rewards"]) == 3
    assert env.path == tmp_path / "run-2.npz" and str(env.path) in caplog.text
    assert steps_in(tmp_path) == [3, 4]


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_workers_that_share_a_recorder_each_write_their_own_steps(method, tmp_path):
    done = script(
        tmp_path,
        f"""
if __name__ == "__main__":
    env = recorder()
    play(env, 5)
    workers = [multiprocessing.get_context({method!r}).Process(target=play, args=(env, n)) for n in (10, 11, 12)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
""",
    )
    assert done.returncode == 0 and "Traceback" not in done.stderr
    assert steps_in(tmp_path) == [5, 10, 11, 12]


def test_a_killed_recording_is_recovered_up_to_its_torn_end(tmp_path):
    script(tmp_path, "env = recorder()\nfor n in (9, 4):\n    play(env, n), env.flush()\nos.kill(os.getpid(), 9)")
    partial = tmp_path / "run.npz.partial"
    partial.write_bytes(partial.read_bytes()[:-5])
    assert python(tmp_path, "-m", "brink", "recover", partial.name).stdout == "run.npz\n"
    assert [(len(episode["rewards"]), episode["end"]) for episode in read(tmp_path / "run.npz")] == [(6, 1), (3, 0)]
    refused = python(tmp_path, "-m", "brink", "recover", "run.npz")
    assert refused.returncode == 1 and "not an unfinished recording" in refused.stderr


def test_a_long_episode_is_cut_into_batches_that_decode_to_it():
    random = np.random.default_rng(0)
    states, rewards = random.random((50_001, 8), np.float32), random.random(50_000, np.float32)
    whole = batch.Segment("e", 7, states, rewards=rewards, columns={"coût": -rewards}, end="fatal")
    encoded = [batch.encode(group, "p", 1) for group in batch.grouped([whole])]
    parts = [part for data in encoded for part in batch.decode(data)]
    assert len(parts) > 3 and max(map(len, encoded)) < 1.01 * batch.BATCH_BYTES
    assert [part.end for part in parts] == [None] * (len(parts) - 1) + ["fatal"]
    for part in parts:
        np.testing.assert_array_equal(part.states, states[part.first_step - 7 :][: part.steps + 1])
    np.testing.assert_array_equal(np.concatenate([part.columns["coût"] for part in parts]), -rewards)
