import random

import pytest

from tests.faults.rig import FULL
from tests.support import run_cli


@pytest.mark.faults
@pytest.mark.timeout(1800 if FULL else 600)
def test_any_service_may_be_killed_at_any_moment(new_rig):
    rig, rng = new_rig(), random.Random(0)
    rig.start_all()
    victims = ["collector", "trainer", "worker1", "collector", "worker2", "worker3"] * (5 if FULL else 1)
    rng.shuffle(victims)
    for victim in victims:
        rig.wait_for_labels()
        rig.run_for_seconds(rng.random())
        rig.restart(victim)
    rig.wait_for_new_model()
    rig.verify()

    run_cli("collect", *rig.directory.glob("wave-*"), *rig.get_arguments("again"))
    assert len(rig.read_records("posts")) == rig.written
