"""Sends authenticated requests to a Kubernetes API server, with the kubernetes package's async client.

That package takes a third of a second to import, so it is imported on first use.
"""

import asyncio
import contextlib
import json
import os
from collections.abc import AsyncIterator, Mapping
from pathlib import Path
from typing import Any

import aiohttp
import yaml

from faultstream.clients.http import connection_failure
from faultstream.errors import InputError
from faultstream.redaction import Secrets
from faultstream.tasks import in_daemon_thread

PERMISSIONS_HINT = "docs/how-to/kubernetes.md lists the permissions needed"


class ClusterError(InputError):
    """A request to the API server failed. `status` is the HTTP status, or None if no answer came."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status

    @property
    def transient(self) -> bool:
        """Whether the same request may work in a moment."""
        return self.status is None or self.status == 429 or self.status >= 500


class Connection:
    """A cluster's address and credentials. The constructor blocks, since it may run a credential plugin.

    The package's synchronous loader reads the kubeconfig, because its asynchronous one neither renews an
    expired token when a request needs it nor runs a plugin in the kubeconfig's folder.
    """

    def __init__(self, kubeconfig: str | None, context: str | None) -> None:
        from kubernetes import client, config

        self._settings: Any = client.Configuration()
        self.kubeconfig = _find_kubeconfig(kubeconfig)
        self.context = context
        try:
            if self.kubeconfig is None:
                if context or "KUBERNETES_SERVICE_HOST" not in os.environ:
                    raise InputError("there is no kubeconfig; name one, or set KUBECONFIG")
                config.load_incluster_config(self._settings)  # type: ignore[no-untyped-call]
            else:
                self.context = _load_kubeconfig(self.kubeconfig, context, self._settings)
            self._new_client()  # A certificate that cannot be loaded is reported now.
        except InputError:
            raise
        except Exception as error:  # The loader does not wrap the errors that a malformed file causes.
            origin = self.kubeconfig or "the pod's service account"
            raise InputError(f"{origin}: cannot be used as a kubeconfig: {_first_line(error)}") from None
        self.server = Secrets().hide(self._settings.host.rstrip("/"))

    @contextlib.asynccontextmanager
    async def request(
        self,
        method: str,
        path: str,
        query: Mapping[str, object],
        body: object,
        timeout: aiohttp.ClientTimeout,
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """Yield a successful response with its body unread. Failures, also in reading, are `ClusterError`."""
        from kubernetes.aio.client.exceptions import ApiException

        limit_s, token = timeout.total or timeout.sock_read, ""
        try:
            async with asyncio.timeout(limit_s):
                token = await in_daemon_thread(self._token)
                dynamic = await in_daemon_thread(lambda: self._new_client(token))  # Loading TLS files blocks.
            async with (
                dynamic.client,
                await dynamic.request(
                    method,
                    path,
                    body,
                    query_params=[(name, value) for name, value in query.items() if value is not None],
                    content_type="application/merge-patch+json" if method == "PATCH" else None,
                    serialize=False,
                    _request_timeout=timeout,  # A public option, despite the underscore.
                ) as response,
            ):
                yield response
        # Causes are dropped, since they hold the request's headers or a body that may repeat them.
        except ApiException as error:
            raise self._http_error(error.status, error.body or "", token) from None
        except (aiohttp.ClientError, OSError, ValueError) as error:
            why = f"no answer in {limit_s:g} s" if isinstance(error, TimeoutError) else _cause(error)
            raise ClusterError(f"{self.server}: the API server cannot be reached: {why}") from None

    def _token(self) -> str:
        """Return the Authorization header. An expired token is renewed, which may run a plugin."""
        try:
            token: str = self._settings.get_api_key_with_prefix("BearerToken") or ""
        except Exception as error:  # The loaders have several kinds of error, as for an empty token file.
            raise ClusterError(f"{self.server}: the token cannot be renewed: {_first_line(error)}") from None
        if not (token.isascii() and token.isprintable()):
            raise ClusterError(f"{self.server}: the token must be one line of printable ASCII", 401)
        return token

    def _new_client(self, token: str = "") -> Any:
        """Build a client for one request, so that callers have no connection pool to close."""
        from kubernetes.aio import client, dynamic
        from kubernetes.client.rest import should_bypass_proxies

        loaded = self._settings
        settings = client.Configuration(loaded.host.rstrip("/"), api_key={"BearerToken": token})
        for name in ("ssl_ca_cert", "cert_file", "key_file", "verify_ssl", "tls_server_name"):
            setattr(settings, name, getattr(loaded, name))
        # From Python 3.13, strict verification rejects the CA of many older clusters, which kubectl accepts.
        settings.disable_strict_ssl_verification = True
        if not should_bypass_proxies(loaded.host, loaded.no_proxy or ""):
            settings.proxy = loaded.proxy
        if str(settings.proxy).lower().startswith("socks"):  # aiohttp would speak HTTP to it.
            raise InputError(
                f"{self.kubeconfig or 'the environment'}: a SOCKS proxy is not supported; "
                "give an HTTP proxy in proxy-url or HTTPS_PROXY, or list the server in NO_PROXY"
            )
        # With trust_env, aiohttp would also take credentials from ~/.netrc.
        settings.client_session_kwargs = {"trust_env": False, "middlewares": [self._refuse_redirects]}
        api = client.ApiClient(settings)
        api.user_agent = "faultstream"
        return dynamic.DynamicClient(api)  # type: ignore[no-untyped-call]

    async def _refuse_redirects(
        self, request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
    ) -> aiohttp.ClientResponse:
        """Reject redirects, so that the token and the client certificate reach no other server."""
        response = await send(request)
        if 300 <= response.status < 400:
            response.close()
            raise self._http_error(response.status)
        return response

    def _http_error(self, status: int, body: str = "", token: str = "") -> ClusterError:
        try:
            message = " ".join(json.loads(Secrets([token.rpartition(" ")[2]]).mask(body))["message"].split())
        except (ValueError, KeyError, TypeError):
            message = f"answered with HTTP {status}"
        if status == 401:
            message = "the credentials were refused; log in to the cluster again"
        elif status == 403 and " cannot " in message:
            message += f"; {PERMISSIONS_HINT}"
        return ClusterError(f"{self.server}: {message}", status)


def _find_kubeconfig(given: str | None) -> str | None:
    """Return absolute paths, joined as in KUBECONFIG, so that another process finds the same files."""
    names = given or os.environ.get("KUBECONFIG") or "~/.kube/config"
    paths = [Path(name).expanduser().absolute() for name in names.split(os.pathsep) if name]
    found = [str(path) for path in paths if path.is_file()]
    if not found and (given or os.environ.get("KUBECONFIG")):
        raise InputError(f"{names}: there is no such kubeconfig")
    return os.pathsep.join(found) or None


def _load_kubeconfig(kubeconfig: str, context: str | None, settings: Any) -> str:
    """Fill in the settings, and return the name of the context that was used."""
    from kubernetes.config.kube_config import KubeConfigLoader, KubeConfigMerger

    merged = KubeConfigMerger(kubeconfig).config  # type: ignore[no-untyped-call]
    names = [entry["name"] for entry in merged["contexts"]]
    if context and context not in names:
        raise InputError(f'{kubeconfig}: has no context "{context}"; it has {", ".join(names) or "none"}')
    loader = KubeConfigLoader(merged, context, config_base_path=None)  # type: ignore[no-untyped-call]
    loader.load_and_set(settings)  # type: ignore[no-untyped-call]
    return str(loader.current_context["name"])


def _cause(error: Exception) -> str:
    if isinstance(error, aiohttp.ClientSSLError):
        return _first_line(error.__cause__ or error)
    return (
        connection_failure(error) if isinstance(error, aiohttp.ClientConnectorError) else _first_line(error)
    )


def _first_line(error: BaseException) -> str:
    if isinstance(error, yaml.MarkedYAMLError) and error.problem_mark:  # PyYAML's text may quote a token.
        return f"line {error.problem_mark.line + 1} is not YAML"
    return Secrets().hide(next(iter(str(error).splitlines()), type(error).__name__))
