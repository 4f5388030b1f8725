import contextlib
import socket

import pytest
from aiohttp import web

from faultstream.clients.kubernetes.cluster import POD, Cluster, Kind
from faultstream.errors import InputError
from tests.producers.servers import serving
from tests.support.kubernetes import account_kubeconfig, derive_kubeconfig, make_namespace
from tests.support.services import free_port

MAP = Kind("v1", "ConfigMap", "configmaps")


async def test_a_resource_is_created_changed_watched_and_deleted(kubernetes):
    cluster, namespace = Cluster(kubernetes), make_namespace(kubernetes)
    body = {"metadata": {"name": "a"}, "data": {"n": "1"}}
    await cluster.create(MAP, namespace, body, dry_run=True)
    assert await cluster.list(MAP, namespace) == []
    async with contextlib.aclosing(cluster.watch(MAP, namespace)) as watch:
        assert await anext(watch) == {}
        await cluster.create(MAP, namespace, body)
        await cluster.patch(MAP, namespace, "a", {"data": {"n": "2"}})
        await cluster.delete(MAP, namespace, "a")
        seen = [[item["data"]["n"] for item in (await anext(watch)).values()] for _ in range(4)]
    assert seen == [["1"], ["2"], ["2"], []]
    assert await cluster.get(MAP, namespace, "a") is None
    assert await cluster.patch(MAP, namespace, "a", {}) is None
    assert await cluster.serves(MAP)
    assert not await cluster.serves(Kind("example.org/v1", "Thing", "things"))
    assert cluster.skew_s == 0


async def test_a_misspelt_field_is_refused(kubernetes):
    with pytest.raises(InputError, match='unknown field "dtaa"'):
        await Cluster(kubernetes).create(MAP, "default", {"metadata": {"name": "a"}, "dtaa": {}})


async def refusal(cluster, namespace="default"):
    with pytest.raises(InputError) as caught:
        await cluster.list(POD, namespace)
    assert "\n" not in str(caught.value)
    return str(caught.value)


@pytest.mark.parametrize("text", ["", "{", "- a", "words", "contexts: []"])
async def test_a_broken_kubeconfig_is_named(tmp_path, text):
    (tmp_path / "config").write_text(text)
    assert f"{tmp_path}/config: cannot be used" in await refusal(Cluster(f"{tmp_path}/config"))


async def test_each_way_of_not_getting_in_has_its_own_line(kubernetes, tmp_path):
    def but(**changes):
        return Cluster(derive_kubeconfig(kubernetes, tmp_path / "config", **changes), timeout_s=5)

    assert "no such kubeconfig" in await refusal(Cluster(f"{tmp_path}/none"))
    assert 'no context "prod"; it has test' in await refusal(Cluster(kubernetes, "prod"))
    assert "credentials were refused" in await refusal(but(token="expired"))
    assert "reached: Connection refused" in await refusal(but(server=f"https://127.0.0.1:{free_port()}"))
    namespace = make_namespace(kubernetes)
    powerless = Cluster(account_kubeconfig(kubernetes, tmp_path / "account", namespace, []))
    assert 'cannot list resource "pods"' in await refusal(powerless, namespace)


async def test_a_silent_server_is_given_up(kubernetes, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        server = f"https://127.0.0.1:{silent.getsockname()[1]}"
        cluster = Cluster(derive_kubeconfig(kubernetes, tmp_path / "config", server=server), timeout_s=0.2)
        assert "cannot be reached" in await refusal(cluster)


@pytest.mark.parametrize("token", ["hunter2", '"hunter2\\nmore"', "*hunter2"])
async def test_no_refusal_shows_the_token(tmp_path, token):
    async def complain(request):
        return web.json_response({"message": f"what is {request.headers['Authorization']}?"}, status=400)

    async with serving(complain) as url:
        (tmp_path / "config").write_text(
            "current-context: c\ncontexts: [{name: c, context: {cluster: c, user: c}}]\n"
            f"clusters: [{{name: c, cluster: {{server: '{url}'}}}}]\n"
            f"users: [{{name: c, user: {{token: {token}}}}}]\n"
        )
        assert "hunter2" not in await refusal(Cluster(f"{tmp_path}/config"))
