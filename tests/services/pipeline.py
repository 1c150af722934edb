"""A trainer and a worker in this process, stepped alternately on a `FakeClock`."""

import dataclasses
from concurrent.futures import Future
from contextlib import ExitStack

from tests.support import FakeClock
from tweetcat.control.follower import ModelFollower
from tweetcat.control.pacing import BacklogPacer, is_trainer_busy
from tweetcat.control.registry import NAMED_MODELS, Registry
from tweetcat.control.reports import WORKERS_GROUP
from tweetcat.control.service import Service
from tweetcat.io.sources.options import ReadOptions
from tweetcat.log import Topic
from tweetcat.records import encode
from tweetcat.training.executors import execute_inline
from tweetcat_trainer.service import Trainer
from tweetcat_worker.channels import open_channel
from tweetcat_worker.service import Worker

#: Longer than the services' poll intervals, so that each step sees the effects of the previous one.
STEP_SECONDS = 0.3
_MAX_STEPS = 2_000


class ManualExecutor:
    """Runs a refit only when the test calls `run_task`."""

    def __init__(self):
        self.tasks = []

    def __call__(self, task, has_low_priority):
        self.tasks.append((task, Future()))
        return self.tasks[-1][1]

    def run_task(self, index=0):
        task, future = self.tasks.pop(index)
        result = execute_inline(task, False)
        if result.exception():
            future.set_exception(result.exception())
        else:
            future.set_result(result.result())


class Pipeline:
    def __init__(self, log, settings):
        self.log, self.settings, self.clock = log, settings, FakeClock()
        self.trainer = self.worker = self.follower = None
        self.services, self._exit_stacks = {}, {}
        self._timeout_seconds = 0.05 if settings.kafka else 0

    def start_trainer(self, executor=execute_inline, llm_executor=execute_inline, **overrides):
        settings = dataclasses.replace(self.settings, **overrides)
        service = self._start_service("trainer")
        self.trainer = Trainer(self.log, service, settings, self._exit_stacks["trainer"], executor, llm_executor)

    def start_worker(self, options=None):
        service = self._start_service("worker")
        enter_context = self._exit_stacks["worker"].enter_context
        self.follower = enter_context(ModelFollower(self.log, clock=self.clock, threaded=False))
        channel = enter_context(open_channel(self.log, self.settings, service.report, options or ReadOptions()))
        pacer = BacklogPacer(self.log, self.follower, service, self.settings)
        self.worker = Worker(self.log, channel, self.follower, service, pacer)

    def start_collector(self, input_type):
        """Start only a heartbeat. The test appends the posts."""
        service = self._start_service("collector")
        service.report.input_type = input_type
        service.report_now()

    def stop_service(self, name):
        self._exit_stacks.pop(name).close()
        del self.services[name]
        setattr(self, name, None)

    def close(self):
        for name in list(self.services):
            self.stop_service(name)

    def append_posts(self, posts, is_backlog=False):
        with self.log.open_writer("test") as writer:
            writer.append({Topic.POSTS: [(post.id, encode(post)) for post in posts]}, is_backlog=is_backlog)

    def run_steps(self, count=4):
        for _ in range(count):
            self.clock.advance(STEP_SECONDS)
            for service in self.services.values():
                service.report_now()
            if self.trainer:
                self.trainer.step(self._timeout_seconds)
            if self.worker:
                self.follower.poll()
                self.worker.step(self._timeout_seconds)

    def run_until(self, condition):
        for _ in range(_MAX_STEPS):
            self.run_steps(1)
            if result := condition():
                return result
        raise AssertionError(f"the condition is still false after {_MAX_STEPS} steps")

    def run_until_idle(self):
        def is_idle():
            has_unlabeled_posts = self.worker and self.log.lag(Topic.POSTS, WORKERS_GROUP)
            return not (has_unlabeled_posts or (self.trainer and is_trainer_busy(self.log)))

        self.run_until(is_idle)
        self.run_steps(2)

    def get_labeled_count(self):
        return self.services["worker"].report.posts

    def get_named_version(self):
        return Registry(self.log, NAMED_MODELS).read_catalog().current

    def get_metric(self, service, name, **labels):
        return self.services[service].registry.get_sample_value(f"tweetcat_{name}", labels)

    def _start_service(self, name):
        self._exit_stacks[name] = ExitStack()
        service = Service(name, self.log, self.settings, clock=self.clock, threaded=False)
        self.services[name] = self._exit_stacks[name].enter_context(service)
        return service
