"""Models as directories of JSON and arrays."""

from tweetcat.storage.directory import StoredModel, check_target, load_model, read_manifest, save_model

__all__ = ["StoredModel", "check_target", "load_model", "read_manifest", "save_model"]
