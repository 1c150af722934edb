import tarfile
from pathlib import Path


def extract_archive(name, directory):
    """Extract an archive such as "homes/0.2.0" into `directory`, and return that."""
    with tarfile.open(Path(__file__).parent / f"{name}.tar.xz") as archive:
        archive.extractall(directory, filter="data")
    return directory
