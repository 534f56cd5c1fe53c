import pytest

CLUSTERS = """
    clusters:
      floor: {extends: hccpnv6, require: {cuda: null}}
      old: {gpu: h100, driver: 470.57.02}
      desk: {extends: old, gpu: rtx4090}
"""
OFED = "rdma: {source: mlnx-ofed, version: 5.8-2.0.3.0}"


def ngc(release, settings):
    return f"a: {{base: 'nvcr.io/nvidia/pytorch:{release}-py3', {settings}}}"


@pytest.mark.parametrize(
    ("release", "settings", "said"),
    [
        ("23.10", "cluster: hccpnv6, cublas: '>=12.3.4.1'", "its CUDA is 12.2.2"),
        ("23.10", "cluster: floor", "its cuBLAS is 12.2.5.6"),
        ("23.10", "cluster: floor, cublas: '>=12.3'", "does not lift it"),
        ("24.03", "cluster: floor, cublas: '==12.1.3.1'", "asks for cuBLAS"),
        ("24.03", "cublas: '>=13'", "only cuBLAS 12"),
        ("24.03", "cluster: old", "needs driver 525"),
        ("24.05", "cluster: desk", "needs driver 525"),
        ("25.10", "cluster: desk", "needs driver 580"),
        ("25.03", OFED, "has no build"),
        (
            "25.03",
            "rdma: {source: mlnx-ofed, url: 'http://h/a-ubuntu22.04-x86_64.tgz'}",
            "made for",
        ),
    ],
)
def test_refused(errors, release, settings, said):
    (error,) = errors(ngc(release, settings), CLUSTERS)
    assert said in error.cause


@pytest.mark.parametrize(
    ("release", "settings"),
    [
        ("24.03", f"cluster: hccpnv6, {OFED}"),
        ("23.10", "cluster: floor, cublas: '>=12.3.4.1'"),
        ("24.05", "cluster: old"),
        ("25.10", "cluster: hccpnv6, cublas: '>=12.3.4.1'"),
        ("99.01", f"cluster: hccpnv6, {OFED}"),
    ],
)
def test_accepted(images, release, settings):
    assert list(images(ngc(release, settings), CLUSTERS)) == ["a"]


def test_a_users_tables_decide_too_and_reach_through_another_cell(errors):
    (error,) = errors(
        "a: {base: 'example.com/b:1'}\nc: {base: {image: a}, cluster: hccpnv6}",
        "tables: {bases: {'example.com/b:*': {cuda: 11.8}}}",
    )
    assert error.message == "c cannot run on hccpnv6"
