import os

from hypothesis import HealthCheck, settings

from enumsr.runtime.memory import collect_garbage_rarely

# The tests fill the cores by themselves. Those about workers ask for them by number.
os.environ["LOKY_MAX_CPU_COUNT"] = "1"
collect_garbage_rarely()

settings.register_profile(
    "repeatable",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=80,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.filter_too_much],
)
settings.load_profile("repeatable")
