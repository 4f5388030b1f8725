"""Infers what a series means from its name, by the naming conventions of Prometheus and OpenTelemetry.

A name is first spelled out as lower-case words, with a `@tag` for each label that says something. The
first row of `CONVENTIONS` that fits those words gives the meaning. A wrong `symptom` pages someone and a
wrong `ignore` hides a fault, so the exceptions come first, and a name that fits no row has no role.
"""

import re
from dataclasses import replace
from functools import lru_cache

from faultstream.detectors.meaning import Meaning, Measure
from faultstream.events import Direction, Metric, Source
from faultstream.producers.agent import confidence, tool_calls
from faultstream.producers.load import series as load
from faultstream.series import metric_of

_AGENT_METRICS = {source: source.metrics for source in (tool_calls.SOURCE, confidence.SOURCE)}
BUILT_IN_METRICS = (*load.DECLARED, *tool_calls.SOURCE.metrics, *confidence.SOURCE.metrics)

_WORD = re.compile(r"[1-5](?:xx|XX)|[pP]\d+|[kK]8s|[A-Z]+s?(?![a-z])|[A-Z]?[a-zµ]+|\d+|%|/")
_RATE_SUFFIX = re.compile(r":(sum_)?(i?rate|increase)(\d+[smh])?(?![a-z])")
_PER_TIME = re.compile(r"(?<= )(per|/) (s|sec|second|min|minute)(?= )")
_PER_MINUTE = re.compile(r"(?i)(per|/)[_. ]?min(ute)?(?![a-z])|(?<![a-z])rpm(?![a-z])")
_LABEL = re.compile(r'(?<![\w.])([\w.]+)"?\s*=~?\s*"([^"]*)"')
_MAX_READ = 500
"""How many characters of a metric or a label are read, since some patterns take quadratic time."""

_STATUS = r"(.*[_.])?(code|status|statuscode|outcome|result|classification|code_class|status_class)"
_LITMUS_FAULT = (
    "pod-(delete|autoscaler|(cpu|memory)-hog|io-stress|(network|http|dns)-[a-z]+)|container-kill|disk-fill"
    "|node-((cpu|memory)-hog|io-stress|drain|taint|restart)|(kubelet|docker)-service-kill"
)
_TAGS = {
    # Each pattern is matched against a whole `label=value`, in lower case.
    "@chaos": (
        r"(.*[_.])?namespace([_.]name)?=(chaos-mesh|litmus)",
        r"container=chaos-runner",
        r"(.*[_.])?(pod|pod[_.]name|container|deployment|daemonset|job_name)=("
        r"chaos-(controller-manager|daemon|dashboard|dns-server|operator|exporter)|litmusportal"
        r"|faultstream-load-[0-9a-f]{8}|(faultstream-[0-9a-f]{12}|.*chaos.*)-runner"
        rf"|{_LITMUS_FAULT})(-.*)?",
    ),
    "@job": (
        r"(owner_kind|created_by_kind|workload_type)=(cron)?job",
        r"k8s[_.](cron)?job[_.]name=.+",
        # A CronJob puts the time in its pods' names. No Deployment's hash begins with these digits.
        r"(.*[_.])?(pod|pod[_.]name)=.*-([23]\d{7}|1\d{9})-[a-z0-9]{5}",
    ),
    "@probe": (
        r".*=(get )?/(-/|actuator/|q/)?(metrics|prometheus|health(y|z|check)?|(ready|live)z?|readiness"
        r"|liveness|ping|stub_status)(/(\*\*|live|ready|liveness|readiness)?)?",
        r".*=/?grpc\.health\.v1\.health(/.*)?",
        r"cmd=(info|ping|hello|(client|command|config|latency|slowlog)(\|.*)?)",
    ),
    # OpenTelemetry says which gRPC codes are the server's failure, and which the client's mistake.
    "@failed": (
        rf"{_STATUS}=(5[\dx.]{{2}}|(server_|status_code_)?error|err|fail(ed|ure)?|timeout|rejected|dropped)",
        rf"{_STATUS}=(deadline_?exceeded|unimplemented|internal|unavailable|data_?loss)",
        r".*grpc.*(code|status)=(unknown|2|4|1[2-5])",
        r".*(code|status)_class=5",
        r"(error|error[_.]type|exception)=(?!(none|false|0|)$).*",
        r"success=false|rcode=servfail",
    ),
    "@succeeded": (r"outcome=success",),
    "@4xx": (
        rf"({_STATUS}|error[_.]type)=(4[\dx.]{{2}}|client_error|not_?found|invalid_?argument|cancell?ed)",
        rf"{_STATUS}=(already_?exists|permission_?denied|unauthenticated|failed_?precondition)",
        r".*grpc.*(code|status)=([135679]|11|16)",
        r".*(code|status)_class=4",
    ),
    "@quantile": (r"(quantile|percentile)=.*",),
    "@tail": (r"quantile=(0?\.9\d*|1(\.0*)?)|(quantile|percentile)=p?(9\d(\.?\d+)?|100)",),
    "@bucket": (r"le=(?!\+?inf).*|vmrange=.*",),
    "@all": (r"le=\+?inf",),
    "@crashing": (r"reason=crashloopbackoff",),
    "@idle": (r"(mode|(.*[_.])?state)=(idle|free)",),
    "@ready": (r"condition=(ready|available)",),
    "@negated": (r"(condition|status)=(false|unknown)",),
}
_TAG_PATTERNS = {tag: re.compile("|".join(patterns), re.DOTALL) for tag, patterns in _TAGS.items()}

# These patterns match whole words. `/s` stands for "a second", however that was written, and `$` for the
# end of the metric's name.
_UNITS_S = {
    "ms|msecs?|millis|milliseconds?": 1e-3,
    "us|µs|usecs?|micros|microseconds?": 1e-6,
    "ns|nsecs?|nanos|nanoseconds?": 1e-9,
    "s|secs?|seconds?": 1.0,
}
_TIME_UNIT = "|".join(_UNITS_S)
_LATENCY = (
    "lat|latency|latencies|duration|delay|rtt|ttfb|(resp|response|request|rq|service|processing) time"
    "|(resp|response) ms"
)
_TIME = f"{_LATENCY}|{_TIME_UNIT}|time"
_PERCENTILE = r"@quantile|p\d{2,4}"
_TAIL = r"@tail|p9\d+|p100|9[059]9*|max|maximum"
_OUTBOUND = "client|outbound|outgoing|egress|upstream|dependency"
_COUNTED = f"({_TIME}|bytes|size)( sample| by .*)? count|@all"
_PERCENT = "percent|percentage|pct|%"
_SHARE = f"ratio|share|fraction|{_PERCENT}"
_SIZE = "bytes?|size|[kmg]i?b"
_REQUESTS = (
    "req(uest)?s?|rq|responses|[rqt]ps|rpm|traffic|throughput|goodput|workload|calls|queries|commands|[23]xx"
    "|questions|transactions|ops|served|invocations|rpcs|grpc (server|client) (started|handled)"
)
_ERRORS = (
    "err(or)?s?|fail(s|ed|ing|ures?)?|faults?|5xx|exceptions?|panics?|deadlocks|timeouts|timed out"
    "|timeout (/s|total|count|rate|ratio)|timeout$|drops|dropped|reject(s|ed|ions?)|refused"
    "|spillovers?|aborted connects"
    r"|(http|status|code|responses?|elb) 50\d|non 2xx"
)
_CRASHES = "restarts?|crash(es|loop)?|ooms?|oomkill(s|ed)?|@crashing"
_HOST = "^(node|container|process|go|jvm|python|nodejs|dotnet|system|host|machine|kube|kubelet|k8s)"
_MACHINE = (
    "cpus?|cores|millicores|mem|memory|memstats|rss|heap|swap|gc|garbage|disks?|diskio|fs|filesystem|inodes?"
    "|io|iops|iowait|gpu|fds|descriptors|load (1|5|15|avg|average)|loadavg|pressure|event ?loop|page faults?"
)
_POOLS = "conn(ection)?s?|cx|pools?|sockets?|sessions|clients|(num)?backends|workers"
_WAITING = (
    "in ?flight|in ?progress|active|pending|queued?|backlog|waiting|blocked|outstanding|concurren(t|cy)"
    "|threads?|goroutines|locks?|utili[sz]ation|util|saturation"
    "|messages (ready|(not )?visible)|under ?replicated"
)
_HOUSEKEEPING = (
    "archiver?|backups?|bgwriter|bgsave|checkpoints?|compactions?|vacuum|aof|rdb|defrag|fsync|wal|reloads?"
    "|cron|cronjob|scheduled|startup|replication|repl|resyncs?|slowlog|workqueue|reconcile"
    "|(job|batch|task|session) duration|idle timeout|cluster update"
)


class Convention:
    """One row of the table: a meaning, the patterns that a name must all have, and one that it must not."""

    def __init__(self, meaning: Meaning, *patterns: str, unless: str | None = None) -> None:
        self.meaning = meaning
        self._patterns = [_whole_words(pattern) for pattern in patterns]
        self._unless = _whole_words(unless) if unless else None

    def fits(self, words: str) -> bool:
        has_all = all(pattern.search(words) for pattern in self._patterns)
        return has_all and not (self._unless and self._unless.search(words))


def _whole_words(pattern: str) -> re.Pattern[str]:
    return re.compile(rf"(?<!\S)(?:{pattern.replace('$', '(?= @|$)')})(?!\S)")


def _ignore(why: str) -> Meaning:
    return Meaning("ignore", why=why)


def _symptom(why: str, bad: Direction, measure: Measure | None = None) -> Meaning:
    return Meaning("symptom", bad, measure=measure, why=why)


def _resource(why: str, bad: Direction = "up") -> Meaning:
    return Meaning("resource", bad, why=why)


def _traffic(why: str, measure: Measure | None = None) -> Meaning:
    return Meaning("traffic", "down", measure=measure, why=why)


BYSTANDERS = _CHAOS_TOOL, _JOB = _ignore("a chaos tool's own pod"), _ignore("a Job, which ends by design")
"""The meanings that come from whose series it is, whatever it measures."""
_COUNTER = _ignore("a counter without rate(), which only grows")
_ERRORS_SO_FAR = _resource("errors or restarts so far, which never fall again")
_LAG, _FEW_MESSAGES = _symptom("a consumer's lag", "up"), 10.0
_ANY_PERCENTILE = _symptom("a percentile, taken for latency", "up", "latency")

CONVENTIONS = (
    # What says nothing of the system's health.
    Convention(_CHAOS_TOOL, "@chaos"),
    Convention(_JOB, "@job"),
    Convention(_ignore("the state of a Job"), "^kube (cron)?job"),
    Convention(_ERRORS_SO_FAR, "cumulative$", f"{_ERRORS}|{_CRASHES}|@failed"),
    Convention(_COUNTER, "cumulative$", unless=f"{_POOLS}|{_WAITING}|messages"),
    Convention(_ignore("a description"), "build info|(info|version|pid|process id)$|^kube .* labels$"),
    Convention(
        _ignore("a timestamp or a clock"),
        "timestamp|uptime|boot time|(process|container|pod|jvm) (start|completion) time|last (seen|gc time)"
        "|^start time|^node time( seconds)?$|^kube .* created$|(seconds|bytes|requests|errors) created$",
        unless=f"{_SHARE}|{_PERCENTILE}|{_ERRORS}|{_CRASHES}|lag|delay|latency",
    ),
    Convention(
        _ignore("a total that only grows"),
        "(repl|current|oldest|byte|end) offset( sum)?$|last id$|last archive age|changes since last"
        "|^pg stat database (sessions.*|.* time)$"
        "|^mysql global status (aborted .*|bytes .*|connections|(slow )?queries|questions)$",
        unless="/s",
    ),
    Convention(
        _ignore("a setting"),
        r"^(redis config|pg settings|mysql global variables|container spec|kube \w+ (spec|metadata))"
        "|^kube .* resource (requests|limits)|^process max fds$|restart policy",
    ),
    Convention(_ignore("address space, which is not memory in use"), "virtual memory|vsize|vsz"),
    # Whether a service is there.
    Convention(_resource("the opposite of a condition"), "@negated", "ready|condition"),
    Convention(_resource("replicas that a rollout also takes away"), "replicas|number", "unavailable"),
    Convention(_symptom("not ready", "up"), "not ready|unready|un ?healthy"),
    Convention(
        _symptom("up or ready", "down", "up"),
        "(up|ready|healthy)$|^probe success$|^instances$|healthy host count|@ready"
        "|replicas available$|(available|ready) replicas$",
        unless="(scaled?|warm|sign|back|clean|look|start|set|speed|catch|bytes) up|network|replicaset"
        "|messages|init container|poddisruptionbudget",
    ),
    Convention(_ERRORS_SO_FAR, "restart count$|^k8s .* restarts$"),
    Convention(_symptom("restarts or kills", "up", "errors"), _CRASHES, unless=f"score|{_TIME}"),
    # What looks like errors, latency or requests, but is not what users get.
    Convention(
        _resource("the monitoring's own work", "both"),
        "scrapes?|exporter|^promhttp|^otelcol|@probe|(health|server) check",
    ),
    Convention(_resource("the clients' own mistakes (4xx)"), "@4xx|4xx|40[0-9]|not found|user errors"),
    Convention(_resource("background work"), _HOUSEKEEPING),
    Convention(
        _resource("spare capacity", "down"),
        "free|freeable|avail|available|idle|remaining|headroom|credit balance|@idle",
        unless=f"memstats|activity|({_POOLS}) .*idle|idle ({_POOLS})|{_ERRORS}",
    ),
    Convention(_resource("CPU, memory or disk"), _MACHINE, unless="http|grpc|rpc"),
    Convention(_symptom("errors", "up", "errors"), "^system errors$"),  # DynamoDB's name for its 5xx.
    Convention(_resource("the host's own errors"), f"{_HOST}|packets|tcp|udp", f"{_ERRORS}|drop|retrans.*"),
    Convention(
        _traffic("network traffic"),
        "bytes|bits|packets|octets|bandwidth|^network (in|out)",
        "rx|tx|received?|recv|transmit(ted)?|sent|in|out|input|output|ingress|egress|bandwidth",
        unless="buffers?|queue|in use|in flight",
    ),
    Convention(_resource("the host or the runtime", "both"), _HOST, unless="http|requests?|rpc|grpc"),
    Convention(_resource("a cache's hit ratio", "down"), f"hits? (rate|{_SHARE})"),
    Convention(_resource("wasted work"), "slow|retry|retries|rollbacks?|conflicts|miss(es)?|evict(ed|ions?)"),
    # The parts of a histogram. A bucket moves with both traffic and latency, so it has no role.
    Convention(Meaning(why="one bucket of a histogram"), "@bucket"),
    Convention(_resource("time spent, in total"), f"({_TIME}) (sum|total|/s)", unless=_PERCENTILE),
    # What users get.
    Convention(_LAG, "lag|age of oldest|oldest .* age|iterator age|queue latency"),
    Convention(
        _symptom("latency", "up", "latency"),
        "lat|latency|response time",
        f"^max|(max|maximum)( ({_TIME_UNIT}))?$",
    ),
    Convention(
        Meaning(why="a single case, or a limit"),
        "last|latest|max|maximum|min|minimum|limit|budget",
        unless=r"last (\d+|min|minute|hour)",
    ),
    Convention(Meaning(why="the absence of errors"), "(no|without) errors?|error free"),
    Convention(
        _symptom("a success ratio", "down", "success"),
        f"availability|apdex|(success|successful|ok|uptime)( .*)? (rate|{_SHARE})",
        unless=f"zones?|{_ERRORS}",
    ),
    Convention(_symptom("a success ratio", "down", "success"), "@succeeded", _SHARE),
    Convention(_resource("time in a pool or a queue"), f"{_POOLS}|{_WAITING}|ttl|age|interval", _TIME),
    Convention(_symptom("latency", "up", "latency"), _LATENCY, unless=_COUNTED),
    Convention(_symptom("latency", "up", "latency"), f"{_PERCENTILE}|mean|avg|average|median", _TIME),
    Convention(_resource("a size", "both"), _SIZE, unless=f"{_COUNTED}|/s|used|usage|queue"),
    Convention(_symptom("errors", "up", "errors"), f"{_ERRORS}|throttles|throttled requests|throttle events"),
    Convention(_symptom("requests that failed", "up", "errors"), "@failed", unless=_SIZE),
    # How much is asked of the system, and what it uses to answer.
    Convention(
        _traffic("what passes through a queue", "work"),
        "(published|delivered|consumed|processed|ack|acked|acknowledged|(en|de)queued?( count)?) /s",
    ),
    Convention(_resource("connections or a pool", "both"), _POOLS, unless="/s"),
    Convention(_resource("work in progress"), _WAITING),
    Convention(_traffic("bytes a second"), _SIZE, "/s", unless=f"{_COUNTED}|temp|alloc|allocated"),
    Convention(_resource("space in use"), "used|usage"),
    Convention(_ANY_PERCENTILE, r"p\d{2,4}", unless="/s|[rqt]ps|throughput"),
    Convention(_traffic("a count of requests", "requests"), _REQUESTS, _COUNTED, unless=_SIZE),
    Convention(_traffic("a histogram's count", "work"), _COUNTED),
    Convention(
        _traffic("requests", "requests"),
        _REQUESTS,
        unless=f"{_TIME}|{_SIZE}|{_SHARE}|@quantile|mean$|per(?! target)",
    ),
    Convention(
        _traffic("operations", "work"),
        "operations|commits?|xact|rows|tup|tuples|messages|msgs|records|packets|reads|writes|hits|processed"
        "|handled|accepted|received",
        unless=f"{_TIME}|{_SIZE}|{_SHARE}|@quantile|mean$",
    ),
    Convention(Meaning(measure="work", why="a rate of something unknown"), "/s|rate$", unless=_TIME),
)
_UNKNOWN = Meaning(why="its name fits no convention")


def conventional_meaning(series: str, derived_from: str = "") -> Meaning:
    """Return what a series' name says that it means, helped by the name that its PromQL was given.

    >>> found = conventional_meaning('ServerLatencyP99 (ms){pod="carts-0"}')
    >>> found.role, found.bad, found.measure, found.unit_s
    ('symptom', 'up', 'latency', 0.001)
    >>> [conventional_meaning(f'http_requests:rate{{code="{code}"}}').role for code in (200, 404, 503)]
    ['traffic', 'resource', 'symptom']
    >>> conventional_meaning("p99", 'request_seconds{quantile="0.99"}').unit_s
    1.0
    """
    # Most labels have no tag, so many series share one entry of the cache.
    metric, derived = metric_of(series)[:_MAX_READ], metric_of(derived_from)[:_MAX_READ]
    return _look_up(metric, derived, tags_in(f"{series} {derived_from}"))


def meaning_as_rate(series: str) -> Meaning:
    """Return the meaning of a counter that was turned into a rate and has kept its name.

    >>> [find("mysql_global_status_queries").role for find in (conventional_meaning, meaning_as_rate)]
    ['ignore', 'traffic']
    """
    return _look_up(f"{metric_of(series)[:_MAX_READ].removesuffix('_total')}:rate", "", tags_in(series))


def tags_in(text: str) -> frozenset[str]:
    """Return all that the labels in a text add to the meaning of a name."""
    # A column may be named by a whole query, so labels are searched for and not parsed.
    labels = _LABEL.findall(text)
    return frozenset().union(*[_tags_of(key[-_MAX_READ:], value[:_MAX_READ]) for key, value in labels])


def measure_of(series: str) -> Measure | None:
    """Guess from a series' name what it measures.

    >>> [measure_of(name) for name in ("redis_up", 'http_requests:rate{code="503"}', "checkout_p99")]
    ['up', 'errors', 'latency']
    >>> [measure_of(name) for name in ("request_seconds_count:rate", "orders:rate", "cpu_seconds:rate")]
    ['requests', 'work', None]
    """
    return conventional_meaning(series).measure


def words_of(metric: str) -> str:
    """Spell a metric's name out as lower-case words.

    >>> words_of("HTTPCode_Target_5XX_Count"), words_of("job:http.requests:rate5m"), words_of("Errors/sec")
    ('http code target 5xx count', 'job http requests /s', 'errors /s')
    """
    words = " ".join(_WORD.findall(_RATE_SUFFIX.sub("/s ", metric))).lower()
    return _PER_TIME.sub("/s", f" {words} ").strip()


@lru_cache(maxsize=2**11)  # This is small, since the names of pods would fill any size over time.
def _tags_of(key: str, value: str) -> tuple[str, ...]:
    text = f"{key}={value.replace('=', ' ')}".lower()  # A URL's query must not read as a label.
    return tuple(tag for tag, pattern in _TAG_PATTERNS.items() if pattern.fullmatch(text))


@lru_cache(maxsize=2**14)
def _look_up(metric: str, derived: str, tags: frozenset[str]) -> Meaning:
    """A query's own name has the last word, unless it says nothing or hides that its values only grow."""
    labelled = "".join(f" {tag}" for tag in sorted(tags))
    named = _meaning_of(words_of(metric) + labelled)
    if named.measure in ("errors", "requests") and _PER_MINUTE.search(metric):
        return replace(named, is_per_minute=True, is_ratio=False)
    if derived in ("", metric) or (computed := _meaning_of(words_of(derived) + labelled)).role is None:
        return named
    says_little = named.role is None or named.why == _ANY_PERCENTILE.why or named == _meaning_of(labelled)
    # A "success rate" may be a count a second, which falls whenever traffic does.
    says_little |= named.measure == "success" and computed.role == "traffic"
    if computed in (_COUNTER, _ERRORS_SO_FAR) or (says_little and computed not in BYSTANDERS):
        is_tail = computed.measure == "latency" and (named.is_tail or computed.is_tail)
        return replace(computed, is_tail=is_tail, why=f"{computed.why}, by its PromQL")
    if named.measure != computed.measure:
        return named
    return replace(
        named, unit_s=computed.unit_s or named.unit_s, is_ratio=computed.is_ratio or named.is_percent
    )


@lru_cache(maxsize=2**14)
def _meaning_of(words: str) -> Meaning:
    meaning = next((row.meaning for row in CONVENTIONS if row.fits(words)), _UNKNOWN)
    is_duration = _whole_words(_LATENCY).search(words) and not _whole_words(_COUNTED).search(words)
    if meaning.measure == "latency" or (meaning.role == "resource" and is_duration):
        units_s = (unit_s for unit, unit_s in _UNITS_S.items() if _whole_words(unit).search(words))
        is_tail, is_outbound = (bool(_whole_words(each).search(words)) for each in (_TAIL, _OUTBOUND))
        return replace(meaning, unit_s=next(units_s, None), is_tail=is_tail, is_outbound=is_outbound)
    if meaning.measure == "errors":
        # An "error rate" is a share far more often than not. Prometheus' `:rate` is spelled `/s` by now.
        is_ratio, is_percent = (
            bool(_whole_words(each).search(words)) for each in (f"{_SHARE}|rate", _PERCENT)
        )
        return replace(meaning, is_ratio=is_ratio, is_percent=is_percent)
    if meaning == _LAG and not _whole_words(_TIME_UNIT).search(words):
        return replace(meaning, min_change=_FEW_MESSAGES)
    return meaning


def declared_by(source: Source) -> tuple[Metric, ...]:
    """Return the metrics that a source exports. Older recordings declare none, so some have defaults."""
    declared = source.metrics or (load.DECLARED if source.topic == "load" else _AGENT_METRICS.get(source, ()))
    return tuple(metric for metric in declared if metric.exported_as)
