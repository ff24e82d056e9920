"""Long work, which outlasts the request that began it. One job runs at a time, and only the latest is remembered."""

import secrets
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal

from fastapi import HTTPException

from crossview.gallery.gallery import Gallery
from crossview.runtime.errors import InputError, MissingExtraError
from crossview.runtime.progress import log, reporting_to
from crossview.web.wording import for_the_page

#: It returns the job's result. Its tasks report the job's progress.
Work = Callable[[], Any]


@dataclass
class Job:
    """The state of a job. `done` and `total` count the steps of its present `stage`."""

    kind: str
    id: str = field(default_factory=lambda: secrets.token_hex(8))
    state: Literal["running", "stopping", "done", "stopped", "failed"] = "running"
    stage: str = ""
    done: int = 0
    total: int | None = None
    result: Any = None
    error: str | None = None
    #: Whether an "identify" job also files its pictures.
    enrol: bool = False
    #: The id in the history of the change that filed or loaded its pictures.
    change: int | None = None
    #: That of the gallery's model when the job was done.
    fingerprint: str = ""

    @property
    def is_active(self) -> bool:
        return self.state in ("running", "stopping")


class _StoppedError(Exception):
    """Raised inside a job that was asked to stop."""


class Jobs:
    """The latest job of one server."""

    def __init__(self, gallery: Gallery) -> None:
        self._gallery, self._turn = gallery, threading.RLock()
        self._latest: Job | None = None
        self._erasures_at_start = 0

    @property
    def latest(self) -> Job | None:
        """A job that has ended is forgotten after an erasure by any process, since its result can hold names."""
        with self._turn:
            if self._latest and not self._latest.is_active and self._gallery.erasures != self._erasures_at_start:
                self._latest = None
            return self._latest

    def start(self, job: Job, work: Work) -> Job:
        """Begin `work` on a thread of its own. The gallery survives that thread's ending with the server."""
        with self._turn:
            if self.latest and self.latest.is_active:
                raise HTTPException(
                    409, f"The gallery is busy with another job ({self.latest.kind}). Try again after it."
                )
            self._latest, self._erasures_at_start = job, self._gallery.erasures
        threading.Thread(target=self._run, args=(job, work), daemon=True).start()
        return job

    def _run(self, job: Job, work: Work) -> None:
        def listen(stage: str, done: int, total: int | None) -> None:
            if job.state == "stopping":
                raise _StoppedError
            job.stage, job.done, job.total = stage, done, total

        state: Literal["done", "stopped", "failed"] = "failed"
        try:
            with reporting_to(listen):
                job.result = work()
            job.fingerprint, state = self._gallery.model.fingerprint, "done"
        except _StoppedError:
            state = "stopped"
        except (InputError, MissingExtraError, OSError) as error:
            job.error = for_the_page(error)
        except Exception as error:
            log.error("The job failed: %r", error, exc_info=True)
            job.error = "It failed unexpectedly. The server's log has the cause."
        with self._turn:
            job.state = state

    def find(self, job_id: str) -> Job:
        if (job := self.latest) is None or job.id != job_id:
            raise HTTPException(404, "That job is forgotten. The history shows whether it changed the gallery.")
        return job

    def stop(self, job_id: str) -> Job:
        """Ask a job to stop at its next step, or forget one that has ended."""
        with self._turn:
            if (job := self.find(job_id)).is_active:
                job.state = "stopping"
            else:
                self._latest = None
            return job
