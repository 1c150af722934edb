"""Three brokers, which lead different partitions and take over from each other."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
from kafka import KafkaAdminClient

from tests.kafka.broker import find_free_ports, make_node_properties
from tests.log.helpers import copy_all, make_labeled_outputs, make_posts, parse_sorted_ids, read_next_batch, read_topic
from tweetcat.log import TableName, Topic, open_log
from tweetcat.settings.log import LogSettings

pytestmark = pytest.mark.faults


def test_each_post_is_handled_once_while_brokers_fail_in_turn(new_broker, tmp_path):
    controller, *ports = find_free_ports(4)
    brokers = [
        new_broker(port=port, properties=make_node_properties(node, port, controller))
        for node, port in enumerate(ports, 1)
    ]
    with ExitStack() as exit_stack:
        with ThreadPoolExecutor() as pool:
            list(pool.map(exit_stack.enter_context, brokers))
        log = exit_stack.enter_context(open_log(LogSettings(home=tmp_path, kafka=brokers[2].address)))
        writer = exit_stack.enter_context(log.open_writer("collector"))
        worker = exit_stack.enter_context(log.consumer(Topic.POSTS, "workers"))
        with KafkaAdminClient(bootstrap_servers=brokers[0].address) as admin:
            (topic,) = admin.describe_topics(["tweetcat.posts"])
            assert {len(partition["replica_nodes"]) for partition in topic["partitions"]} == {3}

        for round_index, victim in enumerate(brokers[1:]):
            writer.append({Topic.POSTS: make_posts(range(round_index * 2000, round_index * 2000 + 1000))})
            batch = read_next_batch(worker, 300)
            victim.kill()
            worker.commit(make_labeled_outputs(batch))
            writer.append(
                {Topic.POSTS: make_posts(range(round_index * 2000, round_index * 2000 + 2000))},
                {"turn": b"%d" % round_index},
            )
            copy_all(log, worker)
            assert log.get_table(TableName.STATE).scan("") == {"turn": b"%d" % round_index}
            if victim is not brokers[-1]:
                victim.start()
        assert parse_sorted_ids(read_topic(log, Topic.LABELED)) == list(range(4000))
