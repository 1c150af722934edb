"""The spike detector's checkpoint, with one entry per hour so that only changed hours are rewritten."""

from collections import Counter
from collections.abc import Mapping, Sequence

import msgspec

from tweetcat.control.checkpoints import get_detector_checkpoint_store, get_detector_hour_store
from tweetcat.control.erased_hashtags import ErasedHashtags
from tweetcat.control.feedback import CategoryIndex
from tweetcat.control.store import StoredValue, make_json_codec
from tweetcat.log import Log, Position, Topic, Writer
from tweetcat.records import encode
from tweetcat.trends.alerts import Alert
from tweetcat.trends.hours import HourCounts
from tweetcat.trends.spikes import DetectorState

_CHECKPOINT = get_detector_checkpoint_store(tuple[DetectorState, Position])
_HOURS = get_detector_hour_store(HourCounts)
#: The id of each named category, by the name that it has in the stored counts.
_CATEGORY_IDS = StoredValue("alerts/detector/category-ids", make_json_codec(dict[str, str]))


class DetectorCheckpoints:
    def __init__(self, log: Log, writer: Writer) -> None:
        self._log, self._writer = log, writer
        #: The number of posts in each stored hour, by which a changed hour is detected.
        self._stored_post_counts: dict[int, int] = {}
        self._category_ids = _CATEGORY_IDS.read(log)

    def load(self) -> tuple[DetectorState, Position | None]:
        """Return the detector's state and its position in the labelled topic."""
        if not (checkpoint := _CHECKPOINT.read(self._log)):
            return DetectorState(), None
        state, position = checkpoint
        state.hours = {int(hour): counts for hour, counts in _HOURS.read(self._log).items()}
        self._stored_post_counts = {hour: counts.posts for hour, counts in state.hours.items()}
        return state, position

    def rename_categories(self, state: DetectorState, categories: CategoryIndex) -> bool:
        """Move the counts and cooldowns in `state` to the current names, and return whether any name has changed."""
        category_ids = self._category_ids
        if category_ids is None:  # Release 0.2.0 stored none, and had no renames.
            category_ids = {
                name: categories.get_id_of_key(name) for hour in state.hours.values() for name in hour.labels
            }
        new_names = {
            name: new_name
            for name, category_id in category_ids.items()
            if (new_name := categories.get_current_name_by_id(category_id)) and new_name != name
        }
        self._category_ids = {category.name: category.id for category in categories.by_id.values()}
        if new_names:
            _rename_state(state, new_names)
            self._stored_post_counts = dict.fromkeys(self._stored_post_counts, -1)
        return bool(new_names)

    def remove_hashtags(self, state: DetectorState, erased: ErasedHashtags) -> None:
        """Remove `erased` from the counts in `state`. The next `save` rewrites the hours that had one."""
        for hour, counts in state.hours.items():
            if hashtags := erased.select(counts.labels):
                counts.labels = {name: count for name, count in counts.labels.items() if name not in hashtags}
                self._stored_post_counts[hour] = -1

    def save(self, state: DetectorState, position: Position, alerts: Sequence[Alert]) -> None:
        """Write `alerts` atomically with the state that produced them."""
        post_counts = {hour: counts.posts for hour, counts in state.hours.items()}
        changed_hours = {hour for hour, _ in post_counts.items() ^ self._stored_post_counts.items()}
        changes = _HOURS.encode({str(hour): state.hours.get(hour) for hour in changed_hours})
        changes |= _CHECKPOINT.encode((msgspec.structs.replace(state, hours={}), position))
        changes |= _CATEGORY_IDS.encode(self._category_ids)
        self._writer.append(
            {Topic.ALERTS: [(alert.id, encode(alert)) for alert in alerts]}, changes, quotes_field="examples"
        )
        self._stored_post_counts = post_counts


def _rename_state(state: DetectorState, new_names: Mapping[str, str]) -> None:
    """A post that had two merged categories counts twice, so the baseline errs towards fewer alerts."""
    for hour in state.hours.values():
        label_counts: Counter[str] = Counter()
        for name, count in hour.labels.items():
            label_counts[new_names.get(name, name)] += count
        hour.labels = {name: min(count, hour.posts) for name, count in label_counts.items()}
    by_time = sorted(state.alerted.items(), key=lambda item: item[1])
    state.alerted = {new_names.get(name, name): alerted_at for name, alerted_at in by_time}
