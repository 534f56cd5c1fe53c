import pytest


@pytest.mark.parametrize("env", [{}, {"MODEL": "team/sd", "DATASET": "team/cats"}])
def test_training_reads_what_the_download_writes(workspace, tmp_path, env):
    env = {**env, "DATA_DIR": tmp_path / "my data"}
    model, data = workspace.printed("diffusers/download_model_dataset.sh", **env)
    [command] = workspace.printed("diffusers/start.sh", "--steps=5", NODES=2, **env)

    assert command[command.index("--model") + 1] == model[4]
    assert command[command.index("--data") + 1] == data[4]
    assert "--dataset" in data
    assert {"--nnodes=2", "--checkpoints", "--steps=5"} <= set(command)
    assert not list(tmp_path.iterdir())


def test_the_tiny_run_stays_out_of_the_data_folder(workspace):
    [command] = workspace.printed("diffusers/start.sh", "--tiny")
    assert not [word for word in command if word.startswith("/data/")]


@pytest.mark.parametrize("script", ["download_model_dataset.sh", "start.sh"])
def test_a_stray_argument_gets_the_usage(workspace, script):
    assert "usage:" in workspace.run(f"diffusers/{script}", "xl", expect=2, DRY_RUN=1).stderr
