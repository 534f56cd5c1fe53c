"""perftest between pairs of hosts: survey the ports, plan the rounds, measure, judge."""
