def test_the_launcher_passes_on_its_place_in_the_job_and_its_arguments(workspace):
    job = {"RANKS": 4, "NODES": 2, "NODE_RANK": 1, "MASTER_ADDR": "first"}
    [words] = workspace.printed("classification/start_vit.sh", "--checkpoints", "a b", **job)
    assert {"--nproc_per_node=4", "--nnodes=2", "--node_rank=1", "--master_addr=first"} < set(words)
    assert words[-3:] == [str(workspace.folder / "classification/train.py"), "--checkpoints", "a b"]
