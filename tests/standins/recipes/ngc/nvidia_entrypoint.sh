#!/bin/bash
# Prints the banner on standard output, ahead of whatever the command prints.
cat /opt/nvidia/entrypoint.d/*.txt
exec "${@:-bash}"
