import pytest

pytestmark = pytest.mark.slow


def test_an_op_that_would_be_compiled_at_run_time_fails(broken):
    record = "$SITE/deepspeed/git_version_info_installed.py"
    script = f"""echo "installed_ops['cpu_adam'] = False" >> {record}"""
    assert "cpu_adam is not prebuilt" in broken("offload", script)


def test_a_missing_libaio_fails(broken):
    assert "libaio.so.1" in broken("offload", "rm /usr/lib/*/libaio.so.1*")


def test_an_adam_that_takes_other_steps_fails(broken):
    script = """sed -i "s/group\\['weight_decay'\\]/0.0/" $SITE/deepspeed/ops/adam/cpu_adam.py"""
    assert "WRONG cpu_adam's distance from AdamW" in broken("offload", script)
