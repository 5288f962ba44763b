"""The one run that `bench` times and that `show --plan` draws."""

import argparse
from collections.abc import Mapping

from pytfc._binding._arrays import Array
from pytfc._graph._steps import Step
from pytfc.cli.inputs.job import Job
from pytfc.cli.inputs.made_up import with_made_up


def sample_inputs(job: Job, given: Mapping[str, Array], options: argparse.Namespace) -> dict[str, Array]:
    return with_made_up(job.signature, given, dict(options.shape or ()), options.batch)


def trace(job: Job, inputs: Mapping[str, Array]) -> list[Step]:
    feeds = {job.signature.inputs[key].name: value for key, value in inputs.items()}
    fetches = [spec.name for spec in job.signature.outputs.values() if spec.name not in feeds]
    return job.model.session.trace(fetches, feeds)
