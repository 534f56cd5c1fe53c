import functools
import http.server
import threading
import zipfile

import pytest

TRAIN = "mmdetection/tools/dist_train.sh"
DOWNLOAD = "mmdetection/download_dataset.sh"
ARCHIVES = {
    "annotations/annotations_trainval2017.zip": "annotations/instances_train2017.json",
    "zips/val2017.zip": "val2017/1.jpg",
    "zips/train2017.zip": "train2017/2.jpg",
}


@pytest.fixture
def mirror(tmp_path):
    """A stand-in for COCO's server: its folder, and its address."""
    root = tmp_path / "mirror"
    for name, member in ARCHIVES.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        with zipfile.ZipFile(root / name, "w") as archive:
            archive.writestr(member, member)
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=root)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield root, f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_it_trains_yolox_l_on_every_gpu_by_default(workspace):
    [command] = workspace.printed(TRAIN)
    assert "--nproc_per_node=gpu" in command
    assert command[-1].endswith("configs/yolox_l_coco.py")


def test_it_takes_a_config_and_a_number_of_gpus_as_mmdet_does(workspace):
    [command] = workspace.printed(TRAIN, "my config.py", 4, "--no-validation", NODES=2)
    assert {"--nproc_per_node=4", "--nnodes=2"} <= set(command)
    assert command[-2:] == ["my config.py", "--no-validation"]


@pytest.mark.parametrize(
    "command", [(TRAIN, "8"), (TRAIN, "a.py", "0"), (TRAIN, "a.py", "all"), (DOWNLOAD, "val")]
)
def test_bad_arguments_get_the_usage(workspace, command):
    assert "usage:" in workspace.run(*command, expect=2).stderr


def test_a_dry_download_changes_nothing(workspace, tmp_path):
    printed = workspace.printed(DOWNLOAD, DATA_DIR=tmp_path / "data")
    urls = [command[3] for command in printed if "demo.fetch" in command]
    assert urls == [f"http://images.cocodataset.org/{name}" for name in ARCHIVES]
    assert not (tmp_path / "data").exists()


def test_a_download_that_failed_goes_on_where_it_stopped(workspace, tmp_path, mirror):
    root, url = mirror
    settings = {"DATA_DIR": tmp_path / "data", "COCO_URL": url}
    (root / "zips/train2017.zip").rename(root / "away")
    assert "could not download train2017" in workspace.run(DOWNLOAD, expect=1, **settings).stderr
    (root / "away").rename(root / "zips/train2017.zip")
    (root / "zips/val2017.zip").unlink()
    workspace.run(DOWNLOAD, **settings)
    coco = tmp_path / "data/coco"
    assert [(coco / member).read_text() for member in ARCHIVES.values()] == [*ARCHIVES.values()]
    assert not list(coco.glob("*.zip"))


def test_a_damaged_archive_is_not_taken_for_done(workspace, tmp_path, mirror):
    root, url = mirror
    (root / "annotations/annotations_trainval2017.zip").write_text("a proxy's error page")
    for _ in range(2):
        done = workspace.run(DOWNLOAD, expect=1, DATA_DIR=tmp_path / "data", COCO_URL=url)
        assert "could not unpack" in done.stderr
        assert "Traceback" not in done.stderr
