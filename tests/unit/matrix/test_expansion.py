from pathlib import Path

import pytest

from imgforge.matrix import builtin_clusters, load, select
from imgforge.model.errors import InputError
from imgforge.model.spec import OwnFile, Rdma, Smoke, Step

SHIPPED = Path(__file__).parents[3] / "matrix.yaml"


@pytest.mark.tool_fault("version-as-number")
def test_product_exclude_include_and_map_values(images):
    specs = images("""
        a:
          matrix: {v: [24.10, 010], py: [{short: 310, long: 3.10}, {short: 312, long: 3.12}]}
          exclude: [{v: 010, py: {short: 312}}]
          include: [{v: off, py: {short: 38, long: 3.8}}]
          tag: "{{ v }}-{{py.short}}"
          base: "python:{{ py.long }}"
    """)
    assert list(specs) == ["24.10-310", "24.10-312", "010-310", "off-38"]
    assert specs["010-310"].base.name == "python:3.10"


def test_overlays_follow_every_body_and_merge_by_kind(images):
    specs = images("""
        .p:
          base: b
          cluster: hccpnv6
          pip: [Deep_Speed==1, gone, kept]
          rdma: {source: mlnx-ofed, version: 5.8-2.0.3.0, install: installer}
          steps: first
          when: {match: {v: [1, 3]}, pip: deep-speed==3, rdma: distro}
        a:
          extends: .p
          matrix: {v: [1, 2]}
          tag: a{{ v }}
          pip: [deep.speed==2, -gone]
          env: {NCCL_IB_TC: null, NCCL_IB_GID_INDEX: 05}
          steps: [{run: 'echo {{ "{{" }}.Id}}', network: true}]
    """)
    one, two = specs["a1"], specs["a2"]
    assert (one.pip, two.pip) == (("deep-speed==3", "kept"), ("deep.speed==2", "kept"))
    assert one.rdma == Rdma("distro")
    assert "--user-space-only" in two.rdma.flags
    assert "NCCL_IB_TC" not in one.env
    assert one.env["NCCL_IB_GID_INDEX"] == "05"
    assert one.steps == (Step("first"), Step("echo {{.Id}}", network=True))
    assert [one.places[key].line for key in ("", "base", "pip:deep-speed")] == [10, 4, 9]


def test_anchors_merge_keys_and_short_forms(images, tmp_path):
    spec = images("""
        .x: &x {base: b, apt: [jq], labels: {a: b}}
        a:
          <<: *x
          apt: git=1:2.39
          files: {/etc/m: {source: matrix.yaml, mode: 0640}}
          smoke: {ok: {run: "true", timeout: 5}}
    """)["a"]
    assert (spec.apt, spec.labels) == (("git=1:2.39",), {"a": "b"})
    assert spec.files == (OwnFile(tmp_path / "matrix.yaml", "/etc/m", 0o640),)
    assert spec.smoke == (Smoke("ok", "true", 5),)


def test_an_image_follows_its_base(images):
    assert list(images("c: {base: {image: b}}\nb: {base: {image: a}}\na: {base: x}")) == [*"abc"]


def test_own_workload_wins_and_its_packages_join_the_images(images, errors, tmp_path):
    folder = tmp_path / "workloads" / "vit"
    folder.mkdir(parents=True)
    manifest = "pip: [torch>=2, 'numpy[x]<2', rich]\napt: jq\nsmoke: {command: [sh, run.sh]}"
    (folder / "workload.yaml").write_text(manifest)
    spec = images("a: {base: b, workloads: vit, pip: [torch==2.3.0, numpy>=1, -rich]}")["a"]
    assert (spec.pip, spec.apt) == (("torch==2.3.0", "numpy[x]<2,>=1"), ("jq",))
    assert (spec.workloads[0].folder, spec.workloads[0].command) == (folder, ("sh", "run.sh"))
    assert "conflicts with workload" in str(errors("a: {base: b, workloads: vit, pip: torch==1}"))
    assert "torch==1" in images("a: {base: b, workloads: vit, pip: [-torch, torch==1]}")["a"].pip


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_windows_files(tmp_path, encoding):
    path = tmp_path / "matrix.yaml"
    path.write_text("version: 1\r\nimages:\r\n a: {base: b, env: {A: é}}\r\n", encoding)
    assert load(path).images[0].env == {"A": "é"}


def test_shipped_matrix_drops_cuda_on_arm64_only():
    amd, arm = (select(load(SHIPPED, f"linux/{a}"), ["debian*"])[0] for a in ("amd64", "arm64"))
    assert (amd.cublas, amd.waivers, amd.cluster.cuda) == (">=12.3.4.1", (), None)
    assert amd.env == builtin_clusters()["hccpnv6"].env
    assert (arm.cublas, arm.platform, arm.native) == (None, "linux/arm64", True)
    assert [waiver.check for waiver in arm.waivers] == ["cublas.*", "cuda.*", "nccl.library"]


def test_select():
    matrix = load(SHIPPED)
    assert select(matrix, []) == matrix.images
    tags = [spec.tag for spec in select(matrix, ["ngc23*", "ngc*5.8"])]
    assert tags == ["ngc24.03-ofed5.8", "ngc23.12-ofed5.8"]
    with pytest.raises(InputError, match="did you mean `debian12-torch2"):
        select(matrix, ["ngc*", "debian12-torch"])
