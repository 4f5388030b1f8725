"""A real broker that asks for TLS, a client certificate and a sign-in, and refuses what no ACL allows."""

import asyncio
import contextlib
import os
import re
import ssl
import subprocess
from dataclasses import dataclass, replace

import pytest

from faultstream.errors import InputError
from faultstream.streams.kafka import iam, rights
from faultstream.streams.kafka.broker import Broker
from faultstream.streams.kafka.sender import open_sender
from faultstream.streams.kafka.topics import ensure_topics
from faultstream.streams.runners import open_runner
from tests.deploy.chart import Rendered, kafka_secrets, values_with_everything
from tests.support import runs
from tests.support.command import FAULTSTREAM, faultstream, fresh_prefix, refusal
from tests.support.feed import ShortFeed
from tests.support.kafka_admin import admin_of, set_rights, settings_of
from tests.support.msk import REGION, Msk
from tests.support.services import ROOT, free_port, health_becomes, kafka_broker, program, running, until
from tests.support.workers import records

PASSWORD = "open-sesame"
SESSION_S = 2
PROPERTIES = """\
listeners=PLAINTEXT://{at}:{open},SASL_SSL://{at}:{secured},IAM://{at}:{oauth},CONTROLLER://{at}:{controller}
advertised.listeners=PLAINTEXT://{at}:{open},SASL_SSL://{at}:{secured},IAM://{at}:{msk}
listener.security.protocol.map=PLAINTEXT:PLAINTEXT,SASL_SSL:SASL_SSL,IAM:SASL_PLAINTEXT,CONTROLLER:PLAINTEXT
controller.quorum.voters=1@{at}:{controller}
authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
super.users=User:ANONYMOUS
ssl.keystore.type=PEM
ssl.keystore.location={folder}/both.pem
ssl.truststore.type=PEM
ssl.truststore.location={folder}/certificate.pem
sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-512
listener.name.sasl_ssl.ssl.client.auth=required
listener.name.sasl_ssl.plain.sasl.jaas.config={logins}.plain.PlainLoginModule required \
  user_ada="{password}" user_nobody="{password}";
listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config={logins}.scram.ScramLoginModule required;
listener.name.iam.sasl.enabled.mechanisms=OAUTHBEARER
listener.name.iam.oauthbearer.connections.max.reauth.ms={session_ms}
listener.name.iam.oauthbearer.sasl.jaas.config={logins}.oauthbearer.OAuthBearerLoginModule required \
  unsecuredLoginStringClaim_sub="broker";
"""
WORKER, STANDING, OWN = "`worker`", "A command with `--standing-workers`", "A command with its own worker"


@dataclass
class Server:
    ports: dict
    certificate: os.PathLike
    key: os.PathLike


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """One self-signed certificate is the authority, the server's and the client's."""
    folder = tmp_path_factory.mktemp("secured")
    key, certificate = folder / "key.pem", folder / "certificate.pem"
    request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=kafka -addext subjectAltName=IP:127.0.0.1"
    command = [program("openssl"), *request.split(), "-keyout", key, "-out", certificate]
    subprocess.run(command, check=True, capture_output=True)
    (folder / "both.pem").write_text(key.read_text() + certificate.read_text())
    ports = {name: free_port() for name in ("open", "secured", "oauth", "msk", "controller")}
    login = {"logins": "org.apache.kafka.common.security", "password": PASSWORD}
    properties = PROPERTIES.format(
        at="127.0.0.1", folder=folder, session_ms=SESSION_S * 1000, **ports, **login
    )
    user = f"--add-scram=SCRAM-SHA-512=[name=faultstream,password={PASSWORD}]"
    with kafka_broker(folder, ports["open"], properties, user):
        yield Server(ports, certificate, key)


@pytest.fixture
def broker(server):
    """The user ada, who has no right under the new prefix."""
    return Broker(
        address=f"127.0.0.1:{server.ports['secured']}",
        prefix=fresh_prefix(),
        partitions=1,
        standing_workers=True,
        ca_file=server.certificate,
        cert_file=server.certificate,
        key_file=server.key,
        username="ada",
        password=PASSWORD,
    )


@pytest.fixture
def superuser(server, broker):
    return Broker(address=f"127.0.0.1:{server.ports['open']}", prefix=broker.prefix, partitions=1)


@pytest.fixture
async def admin(superuser):
    async with admin_of(superuser) as admin:
        yield admin


def documented(client, prefix):
    """The rights in a client's row of the manual."""
    page = (ROOT / "docs/how-to/kafka.md").read_text().partition("## Grant the rights")[2]
    [row] = [line for line in page.splitlines() if line.startswith(f"| {client} |")]
    columns = zip(
        [("Read", "topic"), ("Write", "topic"), ("Read", "group")], row.split("|")[2:5], strict=True
    )
    return [(*right, prefix + name) for right, cell in columns for name in re.findall("`(.+?)`", cell)]


def creating(broker):
    return [("Create", "topic", broker.topic("*"))]


def flags(broker):
    return [
        *("--kafka", broker.address, "--topic-prefix", broker.prefix, "--partitions", 1),
        *("--kafka-ca-file", broker.ca_file, "--kafka-cert-file", broker.cert_file),
        *("--kafka-key-file", broker.key_file, "--kafka-username", "ada", "--kafka-password", PASSWORD),
    ]


@contextlib.asynccontextmanager
async def the_charts_worker(values, broker, folder, **more_variables):
    values["kafka"] |= {"address": broker.address, "topicPrefix": broker.prefix, "partitions": 1}
    key = broker.key_file.read_text() if broker.key_file else ""
    secrets = kafka_secrets(broker.ca_file.read_text(), key, PASSWORD)
    arguments, variables = Rendered(values).start_of("worker", folder, secrets)
    variables["FAULTSTREAM_LISTEN"] = address = f"127.0.0.1:{free_port()}"
    with running(
        [*FAULTSTREAM, *arguments], folder / "worker.log", env=os.environ | variables | more_variables
    ):
        await health_becomes(200, f"http://{address}/metrics")
        yield
    assert "warning" not in (folder / "worker.log").read_text()


async def test_the_charts_worker_scores_a_run_with_its_secrets_and_the_documented_rights(
    broker, superuser, admin, tmp_path
):
    """The worker signs in with SCRAM, the chart's default, and the run with PLAIN."""
    await set_rights(admin, "faultstream", documented(WORKER, broker.prefix) + creating(broker))
    await set_rights(admin, "ada", documented(STANDING, broker.prefix))
    async with the_charts_worker(values_with_everything(), broker, tmp_path), open_runner(broker) as runner:
        feed = ShortFeed(runner)
        await feed.finish()
    await feed.assert_undisturbed(superuser)


async def test_a_replay_is_refused_without_a_right_and_runs_with_the_documented_rights(
    broker, superuser, admin, tmp_path
):
    replay = ["replay", runs.write_folder(tmp_path / "day"), "--out", tmp_path / "out", *flags(broker)]
    *others, last = documented(OWN, broker.prefix)
    await ensure_topics(superuser)
    await set_rights(admin, "ada", others)
    assert refusal(*replay) == (
        f"error: Kafka at {broker.address}: ada lacks rights; grant Write on the topic {last[2]}"
    )
    assert refusal("worker", *flags(broker)).endswith(
        f"grant Read on the group {broker.prefix}-workers; Read on the topic {broker.prefix}.checkpoints; "
        f"Write on the topics {broker.prefix}.dead-letter, {broker.prefix}.checkpoints"
    )
    await set_rights(admin, "ada", [last])
    assert "warning" not in faultstream(*replay).stderr
    assert runs.verdict_of(await records(broker, "verdicts")).outcome == "pass"


@pytest.mark.parametrize("client", [WORKER, STANDING, OWN])
async def test_each_documented_right_is_named_when_it_alone_is_missing(broker, superuser, admin, client):
    broker = replace(broker, standing_workers=client == STANDING)
    needed = rights.of_worker(broker) if client == WORKER else None
    await ensure_topics(superuser)
    await set_rights(admin, "ada", granted := documented(client, broker.prefix))
    assert await ensure_topics(broker, needed) == 1
    for operation, kind, name in granted:
        await set_rights(admin, "ada", [(operation, kind, name)], granted=False)
        with pytest.raises(InputError, match=re.escape(f"; grant {operation} on the {kind} {name}") + "$"):
            await ensure_topics(broker, needed)
        await set_rights(admin, "ada", [(operation, kind, name)])


async def test_a_group_that_may_only_be_described_is_refused(broker, admin):
    await set_rights(admin, "ada", [("Describe", "group", broker.standing_group)])
    with pytest.raises(InputError, match=f"grant Read on the group {broker.standing_group};"):
        await ensure_topics(broker, rights.of_worker(broker))


async def test_a_refused_creation_and_a_refused_tail_are_named(broker, admin):
    await set_rights(admin, "ada", documented(STANDING, broker.prefix))
    with pytest.raises(InputError, match=rf"; grant Create on the topics {broker.topic('runs')}, [^;]*$"):
        await ensure_topics(broker)
    await set_rights(admin, "ada", creating(broker))
    await ensure_topics(broker)
    for topic in "runs", "checkpoints":  # The client may write the first, and cannot even see the second.
        with pytest.raises(InputError, match=f"grant Read on the topic {broker.topic(topic)}$"):
            await records(broker, topic)


async def test_a_write_that_is_refused_after_the_check_is_named(broker, superuser, admin):
    await ensure_topics(superuser)
    await set_rights(admin, "ada", documented(STANDING, broker.prefix))
    async with open_sender(broker) as sender:
        sender.put("scores", runs.started())
        with pytest.raises(InputError, match=f"grant Write on the topic {broker.topic('scores')}$"):
            await sender.flush()
    with pytest.raises(InputError, match=r"nobody lacks rights; grant IdempotentWrite on the cluster$"):
        async with open_sender(replace(broker, username="nobody")):
            pass


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"password": "wrong"}, "did not let ada in with PLAIN"),
        (
            {"username": "faultstream", "password": "wrong", "sasl_mechanism": "SCRAM-SHA-512"},
            "did not let faultstream in with SCRAM",
        ),
        ({"ca_file": None}, "certificate verify failed"),
        ({"cert_file": None, "key_file": None}, "--kafka-cert-file|certificate"),
    ],
)
async def test_a_client_that_lacks_a_part_is_refused(broker, change, complaint):
    with pytest.raises(InputError, match=complaint):
        await ensure_topics(replace(broker, **change))


@pytest.fixture
async def msk(server):
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain(server.certificate, server.key)
    msk = Msk(server.ports["oauth"], user="role")
    async with await asyncio.start_server(msk.serve, "127.0.0.1", server.ports["msk"], ssl=context):
        yield msk


@pytest.fixture
def on_msk(server, broker):
    address = f"127.0.0.1:{server.ports['msk']}"
    login = {"sasl_mechanism": "AWS_MSK_IAM", "username": None, "password": None}
    return replace(broker, address=address, cert_file=None, key_file=None, **login)


@pytest.fixture
def use_key(aws_without_credentials):
    """Write the credentials file anew, as a tool that rotates keys does."""
    text = "[default]\naws_access_key_id={}\naws_secret_access_key={}\naws_session_token=a/session+token=\n"
    return lambda key, secret: aws_without_credentials.write_text(text.format(key, secret))


@pytest.fixture
def aws_without_credentials(monkeypatch, tmp_path):
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_REGION", REGION)
    for name in "AWS_CONFIG_FILE", "BOTO_CONFIG":
        monkeypatch.setenv(name, os.devnull)
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "credentials"))
    return tmp_path / "credentials"


async def test_a_run_on_msk_outlasts_its_sessions_and_its_key(
    msk, on_msk, use_key, superuser, admin, tmp_path, monkeypatch
):
    monkeypatch.setattr(iam, "REUSE_S", SESSION_S / 2)
    msk.keys = {"worker": "1", "old": "2"}
    use_key("old", "2")
    granted = documented(WORKER, on_msk.prefix) + documented(STANDING, on_msk.prefix) + creating(on_msk)
    await set_rights(admin, "role", granted)
    values = values_with_everything()
    values["kafka"] = {"tls": {"caSecret": "authority"}, "sasl": {"mechanism": "AWS_MSK_IAM"}}
    async with (
        the_charts_worker(values, on_msk, tmp_path, AWS_ACCESS_KEY_ID="worker", AWS_SECRET_ACCESS_KEY="1"),
        open_runner(on_msk) as runner,
    ):
        feed = ShortFeed(runner)
        await feed.score_to(60)
        use_key("new", "3")
        msk.keys, msk.sign_ins = {"worker": "1", "new": "3"}, []
        await asyncio.sleep(SESSION_S)
        await feed.finish()
    assert set(msk.sign_ins) == {"worker", "new"}
    await feed.assert_undisturbed(superuser)

    settings = await settings_of(superuser, "checkpoints")
    assert (settings["cleanup.policy"], settings["segment.bytes"]) == ("compact", str(2**30))


async def test_what_keeps_a_client_out_of_msk_is_named(msk, on_msk, use_key, monkeypatch):
    async def complaint():
        with pytest.raises(InputError) as error:
            await ensure_topics(replace(on_msk), rights.of_worker(on_msk))
        return str(error.value)

    assert await complaint() == "--kafka-sasl AWS_MSK_IAM: cannot sign in: Unable to locate credentials"
    msk.keys = {"key": "right"}
    use_key("key", "wrong")
    assert f"needs kafka-cluster:Connect on a cluster in {REGION}" in await complaint()
    use_key("key", "right")
    assert "kafka-cluster:DescribeGroup and AlterGroup on the group test-" in await complaint()
    monkeypatch.delenv("AWS_REGION")
    assert "names no region; set AWS_REGION" in await complaint()
    with pytest.raises(InputError, match="leave out --kafka-username"):
        replace(on_msk, username="ada", password=PASSWORD)


async def test_a_client_waits_for_credentials_that_are_gone_for_a_while(
    msk, on_msk, use_key, aws_without_credentials, superuser, admin, monkeypatch, caplog
):
    monkeypatch.setattr(iam, "REUSE_S", 0)
    msk.keys = {"key": "secret"}
    use_key("key", "secret")
    await ensure_topics(superuser)
    await set_rights(admin, "role", documented(STANDING, on_msk.prefix))
    async with open_sender(on_msk) as sender:
        aws_without_credentials.unlink()
        await asyncio.sleep(SESSION_S)
        sender.put("runs", runs.started())
        await until(lambda: "Unable to locate credentials" in caplog.text, "the warning")
        use_key("key", "secret")
        await sender.flush()
    assert await records(superuser, "runs") == [runs.started()]
