"""Starts Jobs on a schedule. Its kind has two versions, defaults and validation."""

from datetime import UTC, datetime, timedelta
from typing import Literal

from cronsim import CronSim, CronSimError

from discovery_controller import runtime as rt
from discovery_controller.runtime.kinds import batch_v1

PARTS = ("minute", "hour", "day_of_month", "month", "day_of_week")


class Common(rt.Model):
    job_template: batch_v1.JobTemplateSpec
    concurrency_policy: Literal["Allow", "Forbid"] | None = None
    history_limit: int = 3
    """How many finished Jobs are kept."""


class Spec(Common):
    schedule: str
    """A cron line, in UTC."""


class Schedule(rt.Model):
    minute: str = "*"
    hour: str = "*"
    day_of_month: str = "*"
    month: str = "*"
    day_of_week: str = "*"


class SpecV2(Common):
    schedule: Schedule


class Status(rt.Status):
    last_schedule_time: datetime | None = None


class CronJob(rt.Resource[Spec, Status], api_version="batch.example/v1"): ...


class CronJobV2(rt.Resource[SpecV2, Status], api_version="batch.example/v2", kind="CronJob"): ...


def down(job: CronJobV2) -> CronJob:
    line = " ".join(getattr(job.spec.schedule, part) for part in PARTS)
    return CronJob(spec=Spec.model_validate(dict(job.spec) | {"schedule": line}))


def up(job: CronJob) -> CronJobV2:
    parts = Schedule(**dict(zip(PARTS, job.spec.schedule.split(), strict=False)))
    return CronJobV2(spec=SpecV2.model_validate(dict(job.spec) | {"schedule": parts}))


hooks = rt.Webhooks()
hooks.convert(CronJobV2, hub=CronJob, to_hub=down, from_hub=up)


@hooks.default(CronJob)
async def fill(job: CronJob, request: rt.Admission[CronJob]) -> None:
    job.spec.concurrency_policy = job.spec.concurrency_policy or "Allow"


@hooks.validate(CronJob)
async def check(job: CronJob, request: rt.Admission[CronJob]) -> None:
    if len(job.key.name) > 52:
        raise rt.Denied("leaves no room for the Jobs' suffix", field="metadata.name")
    try:
        next(CronSim(job.spec.schedule, datetime.now(UTC)))
        if len(job.spec.schedule.split()) != len(PARTS):
            raise CronSimError("it needs five fields")
    except (CronSimError, StopIteration) as error:
        raise rt.Denied(f"not a cron line: {error}", field="spec.schedule") from None


def is_finished(job: batch_v1.Job) -> bool:
    conditions = (job.status and job.status.conditions) or []
    return any(c.type in ("Complete", "Failed") and c.status == "True" for c in conditions)


by_owner = rt.Index(batch_v1.Job, lambda job: [ref.uid for ref in job.metadata.owner_references])


async def reconcile(cron: CronJob, ctx: rt.Context[Status]) -> rt.Result:
    now, spec = datetime.now(UTC), cron.spec
    jobs = sorted(ctx.cache.lookup(by_owner, cron.metadata.uid), key=lambda job: job.key)
    finished = list(filter(is_finished, jobs))
    for job in finished[::-1][spec.history_limit :]:
        await ctx.client.delete(batch_v1.Job, job.key)
    due = next(CronSim(spec.schedule, now + timedelta(seconds=1), reverse=True))
    if due > (ctx.status.last_schedule_time or cron.metadata.creation_timestamp or now):
        if spec.concurrency_policy == "Forbid" and len(finished) < len(jobs):
            return rt.Result.waiting("StillRunning", "the last Job has not finished")
        metadata = (spec.job_template.metadata or rt.ObjectMeta()).model_copy()
        metadata.name = f"{cron.key.name}-{int(due.timestamp()) // 60}"
        job = batch_v1.Job(metadata=metadata, spec=spec.job_template.spec)
        await ctx.client.apply(job, owner=cron, adopt="never")
        ctx.status.last_schedule_time = due
    return rt.Result.done(requeue_after=next(CronSim(spec.schedule, now)) - now)


jobs = rt.Controller.for_(CronJob).owns(batch_v1.Job).indexed(by_owner).build(reconcile)

if __name__ == "__main__":
    rt.main(jobs, name="cron-operator", webhooks=hooks)
