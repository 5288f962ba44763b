"""The one run that `bench` times and that `show --plan` describes."""

import argparse
from collections.abc import Mapping

from pytfc._binding._arrays import Array
from pytfc._graph._steps import Step
from pytfc.cli.inputs.job import Job
from pytfc.cli.inputs.made_up import with_made_up


def sample_inputs(job: Job, given: Mapping[str, Array], options: argparse.Namespace) -> dict[str, Array]:
    return with_made_up(job.signature, given, dict(options.shape or ()), options.batch)


def _request(job: Job, inputs: Mapping[str, Array]) -> tuple[list[str], dict[str, Array]]:
    feeds = {job.signature.inputs[key].name: value for key, value in inputs.items()}
    return [spec.name for spec in job.signature.outputs.values() if spec.name not in feeds], feeds


def trace(job: Job, inputs: Mapping[str, Array]) -> list[Step]:
    return job.model.session.trace(*_request(job, inputs))


def list_plan(options: argparse.Namespace) -> str:
    job = Job(options)
    inputs = sample_inputs(job, next(job.batches()).inputs, options)
    return job.model.session.plan(*_request(job, inputs))
