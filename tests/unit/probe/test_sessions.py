from imgforge.probe.sessions import pam_environment


def test_etc_environment_is_read_as_pam_reads_it():
    text = '# A=1\nB="x y"\n export C=$B\nD="cut#here"\nnonsense\n'
    assert pam_environment(text) == {"B": "x y", "C": "$B", "D": "cut"}
