"""A trainer, a worker, the alert service and a dashboard in this process, stepped on one `FakeClock`."""

import json
import uuid
from contextlib import ExitStack, closing

from tests.dashboard.running import InProcessDashboard
from tests.services.pipeline import Pipeline
from tests.support import ROOT, run_cli
from tweetcat.control.feedback import FeedbackStore
from tweetcat.control.service import Service
from tweetcat.log import open_log
from tweetcat.settings import Settings
from tweetcat_alerts.service import SpikeWatcher

SAMPLE = ROOT / "collector" / "tweetcat_collector" / "sample" / "posts.jsonl"
#: Longer than the trainer's delay before a refit for new verdicts, and than the dashboard's rescoring cooldown.
_SETTLE_SECONDS = 60


class InProcessPipeline:
    """On entry it defines `definitions`, collects `posts_path` and runs until idle."""

    def __init__(self, home, definitions=None, posts_path=SAMPLE):
        self.settings = Settings(home=home, encoder="none")
        self._definitions, self._posts_path = definitions or {}, posts_path

    def __enter__(self):
        with ExitStack() as stack:
            log = stack.enter_context(open_log(self.settings))
            with FeedbackStore(log) as store:
                for name, definition in self._definitions.items():
                    store.define_category(name, definition)
            self._collect_file(self._posts_path)
            self._pipeline = pipeline = stack.enter_context(closing(Pipeline(log, self.settings)))
            pipeline.start_trainer()
            pipeline.start_worker()
            pipeline.run_until_idle()
            self._alerts = stack.enter_context(
                Service("alerts", log, self.settings, clock=pipeline.clock, threaded=False)
            )
            writer = stack.enter_context(log.open_writer("alerts"))
            self._watcher = stack.enter_context(closing(SpikeWatcher(log, writer, self._alerts, self.settings)))
            self.server = stack.enter_context(InProcessDashboard(self.settings, clock=pipeline.clock))
            self.services = pipeline.services | {"alerts": self._alerts, "dashboard": self.server.backend.service}
            self.run_until_idle()
            self._exit_stack = stack.pop_all()
        return self

    def __exit__(self, *exception):
        self._exit_stack.close()

    def add_posts(self, *posts):
        """Collect `posts`, which are JSON objects, and run until idle."""
        path = self.settings.home / f"{uuid.uuid4().hex}.jsonl"
        path.write_text("".join(json.dumps(post) + "\n" for post in posts))
        self._collect_file(path)
        self.run_until_idle()

    def run_until_idle(self):
        self._pipeline.run_steps(2)
        self._pipeline.clock.advance(_SETTLE_SECONDS)
        self._pipeline.run_until_idle()
        self._watcher.step(0)
        self.server.step()
        for service in self.services.values():
            service.report_now()
        self.server.backend.pipeline.status.poll()

    def _collect_file(self, path):
        run_cli("collect", path, "--keep-untagged", "--home", self.settings.home)
