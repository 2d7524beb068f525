"""The steps of docs/operations.md for the embedded stores."""

import shutil

import pytest
from brink_fixtures import run_json, wait_until
from brink_walks import AGENT


@pytest.mark.parametrize("left_out", [(), ("journals.db",)])
def test_a_copy_of_the_data_folder_answers_as_the_original(new_server, left_out):
    def answer(server):
        env = {"BRINK_URL": server.url}
        status = run_json("status", "kept", env=env)
        if not status["nodes"] or status["rebuilding"]:
            return None
        explanation = run_json("explain", "kept", "--state", ",".join("0" * len(status["features"])), env=env)
        return status["settings"], status["transitions"], status["edges"], explanation["risk"]

    original, restored = new_server(), new_server(start=False)
    original.run("load", "kept", AGENT, "--horizon", 7, "--wait")
    expected = wait_until(lambda: answer(original), "an answer")
    original.stop()
    shutil.copytree(original.data, restored.data, ignore=shutil.ignore_patterns(*left_out))
    restored.start()
    assert wait_until(lambda: answer(restored), "the restored model") == expected
