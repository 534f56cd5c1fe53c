"""Every run tries the same examples, and leaves nothing in the tree."""

from pathlib import Path

from hypothesis import HealthCheck, Phase, configuration, settings

configuration.set_hypothesis_home_dir(Path(__file__).parents[2] / ".test_cache" / "hypothesis")
settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=50,
    phases=[Phase.explicit, Phase.generate],  # shrinking a failure can take minutes
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")
