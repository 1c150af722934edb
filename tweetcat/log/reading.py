"""Reading a whole topic."""

from collections.abc import Generator

from tweetcat.log.base import Log, Topic


def read_values(log: Log, topic: Topic, batch_size: int = 1024) -> Generator[list[bytes | None]]:
    """Yield the values of `topic` in batches, up to the end that it has when the iteration starts."""
    end = log.get_end_position(topic)
    with log.reader(topic) as reader:
        while any(reader.position.get(partition, 0) < offset for partition, offset in end.items()):
            batch = reader.read(batch_size, 0.2)
            if not batch and not reader.lag():
                return
            yield batch.values
