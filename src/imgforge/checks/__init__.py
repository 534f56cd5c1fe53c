"""From an inventory to findings, one file per subject."""
