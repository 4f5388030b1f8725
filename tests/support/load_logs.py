"""Writes small logs in the formats of load tools, and looks into what was read from them."""

START = 1_700_000_123
P50, P99 = 'load_latency_ms{quantile="0.5"}', 'load_latency_ms{quantile="0.99"}'


def column(dataset, series):
    return dataset.values[:, dataset.series.index(series)].tolist()


def says(dataset, words):
    return any(words in note for note in dataset.notes)


def jtl(samples):
    """Each sample is its start in seconds and its time in ms, then optionally its code and its thread."""
    lines = ["timeStamp,elapsed,label,responseCode,threadName,success"]
    for number, (start_s, elapsed_ms, *rest) in enumerate(samples):
        code, thread = (*rest, *(200, number)[len(rest) :])
        stamp = round(1000 * (START + start_s))
        lines.append(f"{stamp},{elapsed_ms},cart,{code},Users 1-{thread},{str(code == 200).lower()}")
    return "\n".join(lines) + "\n"


def steady(start_s, end_s, rate=20):
    return [(start_s + n / rate, 10) for n in range(round(rate * (end_s - start_s)))]


def k6_csv(points):
    """Each point is its metric, its second, its value and its status."""
    rows = (f"{metric},{START + second},{value:f},{status},\n" for metric, second, value, status in points)
    return "metric_name,timestamp,metric_value,status,extra_tags\n" + "".join(rows)
