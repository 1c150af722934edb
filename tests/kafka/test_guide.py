"""The commands of the guide to labelling a user's own topic, on a real broker."""

import json
import os
import re
import shlex
import shutil
import subprocess
import uuid

from tests.kafka.user_topics import Message, create_topic, produce_messages
from tests.support import (
    COMMAND,
    find_free_port,
    parse_json_lines,
    read_manual_section,
    run_cli,
    skip_missing_program,
    wait_until,
)


def test_the_guide_labels_an_existing_topic(kafka, tmp_path):
    if not shutil.which("kcat"):
        skip_missing_program("kcat")
    prefix = uuid.uuid4().hex
    guide = read_manual_section("kafka.md", "Label your own topic").replace("127.0.0.1:9092", kafka)
    example, config, run, read = re.findall(r"```\w+\n(.*?)```", guide.replace("tickets", f"{prefix}-tickets"), re.S)
    (tmp_path / "tweetcat.toml").write_text(config)
    inputs = [json.loads(example), {"region": "south", "ticket": {"body": "The courier lost my parcel"}}]
    create_topic(kafka, f"{prefix}-tickets", 1)
    produce_messages(kafka, f"{prefix}-tickets", map(Message, inputs))

    def read_outputs():
        assert process.poll() is None, (tmp_path / "stderr").read_text()
        printed = subprocess.run(shlex.split(read), capture_output=True, text=True, timeout=120).stdout
        return (outputs := parse_json_lines(printed)) and len(outputs) == len(inputs) and outputs

    variables = {"TWEETCAT_TOPIC_PREFIX": prefix}
    command = [*COMMAND, *shlex.split(run.replace("\\\n", ""))[1:], "--port", str(find_free_port())]
    with (tmp_path / "stderr").open("w") as stderr:
        process = subprocess.Popen(command, cwd=tmp_path, env=os.environ | variables, stderr=stderr)
    try:
        outputs = wait_until(read_outputs, "the outputs")
        tail = ["tail", "--kafka", kafka, "--from-start", "--no-follow"]
        posts = parse_json_lines(run_cli(*tail, cwd=tmp_path, env=variables).stdout)
    finally:
        process.terminate()
    assert process.wait(120) == 0, (tmp_path / "stderr").read_text()
    results = [output.pop("tweetcat") for output in outputs]
    assert outputs == inputs
    assert [[label["label"] for label in result["labels"]] for result in results] == [["billing"], ["delivery"]]
    assert sorted(post["fields"]["region"] for post in posts) == ["north", "south"]
