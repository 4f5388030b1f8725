"""Turns what people and Grafana write above a column into the name of a series."""

from faultstream.series import fold_series, format_series, parse_series


def series_name(name: str) -> str:
    """Put label names in lower case if that reveals the service, as in CPU{SERVICE="carts"}."""
    if name.islower() or fold_series(name)[1]:
        return name
    metric, labels = parse_series(name)
    lowered = format_series(metric, {key.lower(): value for key, value in labels.items()})
    return lowered if fold_series(lowered)[1] else name
