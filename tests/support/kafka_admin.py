"""What an administrator does to a broker: delete and create topics, and grant and revoke rights."""

import contextlib

from aiokafka.admin import AIOKafkaAdminClient, NewTopic
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType
from aiokafka.protocol.admin import CreateAclsRequest, DeleteAclsRequest, DescribeAclsRequest

from tests.support.services import until

_CODES = {"topic": 2, "group": 3, "Read": 3, "Write": 4, "Create": 5, "Describe": 8}
_LITERAL, _PREFIXED, _ALLOW = 3, 4, 3


@contextlib.asynccontextmanager
async def admin_of(broker):
    admin = AIOKafkaAdminClient(**broker.client_options)
    await admin.start()
    try:
        yield admin
    finally:
        await admin.close()


async def settings_of(broker, name):
    async with admin_of(broker) as admin:
        [reply] = await admin.describe_configs([ConfigResource(ConfigResourceType.TOPIC, broker.topic(name))])
    return {key: value for key, value, *_ in reply.resources[0][-1]}


async def delete_topics(broker, *names):
    async def are_gone():
        return not topics.intersection(await admin.list_topics())

    topics = set(map(broker.topic, names))
    async with admin_of(broker) as admin:
        await admin.delete_topics(list(topics))
        await until(are_gone, "the topics to go")


async def make_again(broker, *names, partitions=None):
    await delete_topics(broker, *names)
    async with admin_of(broker) as admin:
        topics = [NewTopic(broker.topic(name), partitions or broker.partitions, 1) for name in names]
        assert {code for _, code, _ in (await admin.create_topics(topics)).topic_errors} == {0}


async def set_rights(admin, user, rights, *, granted=True):
    """Grant or revoke, and wait until the broker goes by it. A name that ends in `*` is a prefix."""

    async def applies():
        return bool((await admin._send_request(DescribeAclsRequest(*acl))).resources) == granted

    for operation, kind, name in rights:
        pattern = _PREFIXED if name.endswith("*") else _LITERAL
        acl = _CODES[kind], name.removesuffix("*"), pattern, f"User:{user}", "*", _CODES[operation], _ALLOW
        await admin._send_request((CreateAclsRequest if granted else DeleteAclsRequest)(*acl))
    await until(applies, "the last ACL to apply")
