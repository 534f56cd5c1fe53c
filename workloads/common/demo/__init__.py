"""What the demos share. launch.sh puts this package on the path."""
