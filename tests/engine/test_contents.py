from tests.standins.containers import derive

OCI = "org.opencontainers.image."


def test_a_built_image_is_described_by_its_report_and_not_by_its_base_s_labels(
    engine, project, debian_standin
):
    with derive(debian_standin, [f"LABEL {OCI}revision=theirs {OCI}version=theirs"]) as base:
        project.write(base=base)
        [report] = project.json("build")
    labels = engine.inspect(project.image).labels
    assert (labels[f"{OCI}version"], labels.get(f"{OCI}revision", "")) == (project.tag, "")
    contents = report["contents"]
    assert contents["unknown"] == []
    assert contents["system"] == f"debian {contents['versions']['debian']}"
    assert contents["debs"]["python3"].startswith(contents["versions"]["python"].rpartition(".")[0])
    assert contents["deb_sources"]["libc6"] == "glibc"
