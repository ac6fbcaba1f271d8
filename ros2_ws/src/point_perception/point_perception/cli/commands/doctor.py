"""`point-perception doctor`."""

from point_perception.cli.options import with_settings
from point_perception.errors import PerceptionError
from point_perception.pipeline.settings import Settings


@with_settings
def doctor(settings: Settings) -> None:
    """Say what works on this machine, and how to mend what does not.

    Fails only if the chosen models or backend cannot run.
    """
    from point_perception.engines.doctor import examine
    from point_perception.evaluation.terminal import printable

    broken = []
    for finding in examine(settings):
        print(f"{'ok' if finding.works else 'NO':4}{finding.subject:18}{printable(finding.detail)}", flush=True)
        broken += [finding.detail] if finding.vital and not finding.works else []
    if broken:
        raise PerceptionError(broken[0])
