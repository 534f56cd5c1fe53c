"""The artifact types of what is attached to an image."""

REPORT = "application/vnd.imgforge.report.v1+json"
LOCK = "application/vnd.imgforge.lock.v1+json"
RECIPE = "application/vnd.imgforge.recipe.v1+zip"
SBOM = "application/vnd.cyclonedx+json"
PROVENANCE = "application/vnd.in-toto+json"

NAMES = {REPORT: "report", LOCK: "lock", RECIPE: "recipe", SBOM: "sbom", PROVENANCE: "provenance"}
