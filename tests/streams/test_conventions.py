import pytest

from faultstream.streams.conventions import conventional_meaning

BY_MEANING = {
    ("symptom", "down", "up"): (
        'up{job="web"}',
        "mysql_up",
        'probe_success{instance="http://web/healthz"}',
        'instances{service="web"}',
        'kube_pod_status_ready{condition="true",pod="web-6c9d7f5b8-x2k4q"}',
        'kube_node_status_condition{condition="Ready",status="true"}',
        'ready{pod="gitlab-runner-6c9d7f5b8-x2k4q"}',
        'ready{pod="web-5578946576-x2k4q"}',
        'ready{namespace="chaos-testing",pod="web-0"}',
        "kube_deployment_status_replicas_available",
        "HealthyHostCount",
    ),
    ("symptom", "down", "success"): ("success_ratio", "SuccessRate", "Availability (%)", "uptime_percent"),
    ("symptom", "up", "errors"): (
        "err",
        "HTTPCode_Target_5XX_Count",
        "HTTPCode_ELB_502_Count",
        "5XXError",
        "SystemErrors",
        "ReadThrottleEvents",
        'http_requests_total{code="503"}',
        'http_server_requests_seconds_count:rate{outcome="SERVER_ERROR",status="500"}',
        'http.server.request.duration_count{error.type="timeout"}',
        'grpc_server_handled:rate{grpc_code="Unavailable"}',
        'istio_requests_total{grpc_response_status="14",response_code="200"}',
        'envoy_cluster_upstream_rq_xx:rate{envoy_response_code_class="5"}',
        'traces_span_metrics_calls_total{status_code="STATUS_CODE_ERROR"}',
        "envoy_cluster_upstream_rq_timeout:rate",
        "hikaricp_connections_timeout_total",
        "kube_pod_container_status_restarts_total",
        "container_oom_events_total",
        "node_vmstat_oom_kill:rate",
        "messages_dropped:rate",
        "storage_errors_last_5m",
        'kube_pod_container_status_waiting_reason{reason="CrashLoopBackOff"}',
    ),
    ("symptom", "up", "latency"): (
        "lat_p95",
        "TargetResponseTime",
        'http_server_requests_seconds{exception="None",quantile="0.99"}',
        "grpc_server_handling_seconds:mean",
        "http.server.request.duration",
        'envoy_cluster_upstream_rq_time{quantile="0.5"}',
        "request_p99",
        "job:request_latency_seconds:mean5m",
    ),
    ("symptom", "up", None): (
        "kafka_consumergroup_lag",
        "kafka_consumer_records_lag_max",
        "ApproximateAgeOfOldestMessage",
        "UnHealthyHostCount",
    ),
    ("traffic", "down", "requests"): (
        "RequestCount",
        "django_http_requests_latency_seconds_by_view_method_count:rate",
        "Requests/sec",
        'requests{path="/help?error_code=500"}',
        "job:http_requests:rate5m",
        'http_server_requests_seconds_count{error="none",exception="None",status="200"}',
        'http_request_duration_seconds_bucket{le="+Inf"}',
        'grpc_server_handled_total{grpc_code="OK"}',
        "requests_success:rate",
    ),
    ("traffic", "down", "work"): ("pg_stat_database_xact_commit:rate", "kafka_messages_in:rate"),
    ("traffic", "down", None): ("node_network_receive_bytes_total", "NetworkIn", "response_bytes:rate"),
    ("resource", "up", None): (
        "CPUUtilization",
        "cpu_p99",
        'jvm_gc_pause_seconds{quantile="0.99"}',
        "nodejs_eventloop_lag_seconds",
        "container_memory_failures_total",
        "container_cpu_cfs_throttled_seconds_total",
        "node_network_receive_drop_total",
        "hikaricp_connections_acquire_seconds:mean",
        "http.server.active_requests",
        "http_request_duration_seconds_sum:rate",
        'http_requests_total{code="404"}',
        'http_errors:rate{status="4xx"}',
        'grpc_server_handled:rate{grpc_code="NotFound"}',
        "4XXError",
        'kube_pod_status_ready{condition="false"}',
        "kube_deployment_status_replicas_unavailable",
        "k8s.container.restarts",
        "backup_duration_seconds",
        "rabbitmq_queue_messages_ready",
        "envoy_http_downstream_cx_idle_timeout:rate",
        "mysql_global_status_slow_queries:rate",
    ),
    ("resource", "down", None): (
        "node_memory_MemAvailable_bytes",
        'node_cpu_seconds_total{mode="idle"}',
        "FreeStorageSpace",
        "cache_hit_ratio",
    ),
    ("resource", "both", None): (
        "scrape_duration_seconds",
        'http_request_duration_seconds{path="/healthz",quantile="0.99"}',
        'http_requests:rate{code="503",uri="/actuator/health/**"}',
        "DatabaseConnections",
        'http_response_size_bytes{quantile="0.99"}',
        "node_network_up",
    ),
    ("ignore", "both", None): (
        "go_build_info",
        "process_start_time_seconds",
        "node_time_seconds",
        "backup_last_success_timestamp_seconds",
        "process_uptime_seconds",
        "kafka_topic_partition_current_offset",
        "kube_pod_container_resource_requests",
        'cpu{namespace="chaos-mesh",pod="anything-0"}',
        'cpu{pod="chaos-daemon-x2k4q"}',
        'ready{pod="faultstream-54afafb86983-runner"}',
        'ready{pod="pod-network-latency-helper-x2k4q"}',
        'ready{pod="container-kill-d5gh3y-68twq"}',
        'ready{pod="faultstream-load-0a1b2c3d-x2k4q"}',
        'ready{pod="report-29123456-x2k4q"}',
        "kube_job_status_failed",
        "mysql_global_status_queries",
    ),
    (None, "both", None): (
        "q1",
        "",
        "orders_created",
        "sign_up",
        "request_timeout_seconds",
        "error_budget",
        "error_free_ratio",
        "http_server_requests_seconds_max",
        'http_request_duration_seconds_bucket{le="0.5"}',
        "requests_per_connection_limit",
    ),
    (None, "both", "work"): ("orders:rate",),
}


@pytest.mark.parametrize("expected", BY_MEANING, ids=str)
def test_names_have_their_conventional_meaning(expected):
    found = {name: conventional_meaning(name) for name in BY_MEANING[expected]}
    assert {name: m for name, m in found.items() if (m.role, m.bad, m.measure) != expected or not m.why} == {}


def test_a_latency_has_the_unit_that_its_name_gives():
    names = ("request_seconds:mean", "Latency (ms)", "LatencyP90_s", "latency_usec", "delay_ns", "p99")
    assert [conventional_meaning(name).unit_s for name in names] == [1, 1e-3, 1, 1e-6, 1e-9, None]


def test_errors_are_a_ratio_if_the_name_says_so_or_says_rate():
    names = ("error_ratio", "Errors (%)", "error_rate", "errors:rate")
    assert [conventional_meaning(name).is_ratio for name in names] == [True, True, True, False]


def test_high_quantiles_and_maxima_are_tails():
    tails = ("p90", "LatencyP99.9", "lat_95", "latency_Maximum", 'request_seconds{quantile="0.99"}')
    others = ("p50", "lat_50", "latency_seconds:mean", 'request_seconds{quantile="0.5"}')
    assert [name for name in (*tails, *others) if conventional_meaning(name).is_tail] == list(tails)
