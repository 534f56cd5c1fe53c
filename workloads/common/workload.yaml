description: The launcher, training loop and result writer that the other workloads share
workspace: common
