import pytest

pytestmark = pytest.mark.slow


def test_mmcv_without_its_compiled_ops_fails(broken):
    assert "mmcv._ext" in broken("yolox", 'rm "$SITE"/mmcv/_ext.*.so')


def test_an_nms_that_merges_nothing_fails(broken):
    script = """sed -i 's/iou_threshold=float(iou_threshold), offset=offset/iou_threshold=1.0, offset=offset/' \
        "$SITE/mmcv/ops/nms.py" """  # noqa: E501
    assert "the boxes that NMS keeps" in broken("yolox", script)
