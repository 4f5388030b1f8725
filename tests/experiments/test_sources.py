import click

from faultstream.cli.options import scoring_options
from faultstream.cli.sources import telemetry_options


@click.command()
@telemetry_options
@scoring_options
def sources(telemetry, overrides):
    return telemetry


def test_an_observing_watch_reads_alerts_by_its_service_label():
    """The producers are only built, so nothing is contacted."""
    flags = ["--prometheus", "127.0.0.1:1", "--observe", "--service-label", "team"]
    producers = sources.main(flags, standalone_mode=False)
    assert [each.source.name for each in producers] == ["prometheus", "chaos", "alert-rules"]
    assert producers[-1].service_label == "team"
