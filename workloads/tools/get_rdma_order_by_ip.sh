#!/usr/bin/env bash
# Writes hostfile.txt: the hosts of a list, with those under one switch together.
#   get_rdma_order_by_ip.sh ip_eth0.txt                          by Slurm's topology.conf
#   get_rdma_order_by_ip.sh ip_eth0.txt --topology switches.txt  by lines of HOST LEAF [SPINE...]
#   get_rdma_order_by_ip.sh ip_eth0.txt --command ./ask-the-cloud
# --help has the details.
# shellcheck source-path=SCRIPTDIR source=../common/launch.sh
source "$(dirname "$0")/../common/launch.sh"
(($# > 0)) || usage "HOST_LIST [--topology FILE | --command COMMAND] [--output FILE]"

run python3 "$(dirname "$0")/order_hosts.py" "$@"
