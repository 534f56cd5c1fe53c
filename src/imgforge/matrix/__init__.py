"""From matrix.yaml to image specs."""
