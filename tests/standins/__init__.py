"""Stand-ins for what tests cannot download: the NGC base, MLNX_OFED and a vendor's NCCL plugin."""
