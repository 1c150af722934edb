"""Dependencies on other libraries' internals."""

import os
import shutil
import subprocess
import sys

import numpy as np
import py3langid
import pytest

from tests.support import ROOT
from tweetcat.io.language.naive_bayes import LanguageModel
from tweetcat.kernels import loop

PROGRAM = """
from tweetcat.models.linear import table
import numpy as np
table.build_table(np.ones(1, np.uint64), np.ones(1, np.uint64))
print(bool(table._put_all.stats.cache_hits))
"""


def test_compiled_code_is_reused_until_the_content_of_any_kernel_source_changes(tmp_path):
    shutil.copytree(ROOT / "tweetcat", tmp_path / "tweetcat", ignore=shutil.ignore_patterns("__pycache__"))

    def run_program():
        return subprocess.check_output([sys.executable, "-c", PROGRAM], cwd=tmp_path, text=True).strip()

    assert run_program() == "False"
    dependency = tmp_path / "tweetcat" / "kernels" / "simd.py"
    os.utime(dependency, (1, 1))
    assert run_program() == "True"
    dependency.write_text(dependency.read_text() + "\n# An edit.\n")
    os.utime(dependency, (1, 1))
    assert run_program() == "False"


def test_a_loop_cannot_allocate():
    @loop
    def allocate():
        return np.zeros(3).sum()

    with pytest.raises(Exception, match=r"NRT|nopython"):
        allocate()


def test_batched_language_scores_are_those_of_py3langids_public_interface():
    texts, model = (
        ["the weather has been lovely", "sää on ollut ihana", "今日はいい天気", "привет всем"],
        LanguageModel(),
    )
    for text, scores in zip(texts, model.compute_log_likelihoods([text.encode() for text in texts]), strict=True):
        actual = {language: scores[np.array(model.languages) == language].max() for language in model.languages}
        assert actual == pytest.approx(dict(py3langid.rank(text)), rel=1e-3)
