"""`scorer MODEL FILE` prints the posts, the CPU seconds spent scoring them, and the word cache's miss rate."""

import sys
import time

from tweetcat.io.files import read_chunks
from tweetcat.records import Post
from tweetcat.runtime.gc_tuning import raise_gc_threshold
from tweetcat.storage import load_model


def main(directory: str, path: str) -> None:
    model, posts, seconds = load_model(directory).model, 0, 0.0
    model.predict([Post(id="0", text="start")])  # Loads the compiled code, and leaves the cache cold.
    with raise_gc_threshold():
        for chunk in read_chunks(path):
            start = time.process_time()
            model.predict(chunk.posts).to_label_lists()
            posts, seconds = posts + len(chunk.posts), seconds + time.process_time() - start
    print(posts, seconds, getattr(model, "student", model).svms.cache_miss_rate)


if __name__ == "__main__":
    main(*sys.argv[1:])
