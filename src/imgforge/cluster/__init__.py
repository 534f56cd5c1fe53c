"""From the registry to the cluster: launch lines, node checks and fabric tests."""
