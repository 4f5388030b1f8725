"""Blocking requests to one API server, over the kubernetes client's credentials and connections."""

import json
import os
from collections.abc import Mapping
from importlib import import_module
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import yaml

from faultstream.errors import InputError
from faultstream.redaction import Secrets


class ClusterError(InputError):
    """The API server did not do as asked. `status` is its HTTP status, or None if it gave no answer."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status

    @property
    def passing(self) -> bool:
        """Whether the same request may work in a moment."""
        return self.status is None or self.status == 429 or self.status >= 500


class Connection:
    def __init__(self, kubeconfig: str | None, context: str | None) -> None:
        client, config = import_module("kubernetes.client"), import_module("kubernetes.config")
        self._settings = client.Configuration()
        self._settings.connection_pool_maxsize = 64  # Each watch holds one.
        self.kubeconfig = _find_kubeconfig(kubeconfig)
        self.context = context
        try:
            if self.kubeconfig is None:
                if context or "KUBERNETES_SERVICE_HOST" not in os.environ:
                    raise InputError("there is no kubeconfig; name one, or set KUBECONFIG")
                config.load_incluster_config(self._settings)
            else:
                loader = _kubeconfig_loader(self.kubeconfig, context)
                loader.load_and_set(self._settings)
                self.context = loader.current_context["name"]
            self._pool = client.ApiClient(self._settings).rest_client.pool_manager
        except InputError:
            raise
        except Exception as error:  # The client lets whatever a malformed file causes escape.
            origin = self.kubeconfig or "the pod's service account"
            raise InputError(f"{origin}: cannot be used as a kubeconfig: {_first_line(error)}") from None
        self._url: str = self._settings.host.rstrip("/")
        self.server = Secrets().hide(self._url)

    def send(
        self, method: str, path: str, query: Mapping[str, object], body: object, timeout_s: float | None
    ) -> Any:
        """Return a successful response, with its body still to be read."""
        import urllib3

        given = {name: value for name, value in query.items() if value is not None}
        content = "application/merge-patch+json" if method == "PATCH" else "application/json"
        # Asked for each time, because this is where the client renews a token.
        credentials = {entry["key"]: entry["value"] for entry in self._settings.auth_settings().values()}
        if not all(value.isascii() and value.isprintable() for value in credentials.values()):
            raise ClusterError(f"{self.server}: the token must be one line of printable ASCII", 401)
        try:
            response = self._pool.request(
                method,
                f"{self._url}{path}?{urlencode(given)}",
                body=None if body is None else json.dumps(body).encode(),
                headers={"Content-Type": content, "User-Agent": "faultstream", **credentials},
                timeout=timeout_s,
                retries=False,
                redirect=False,  # The token and the client certificate are for this server alone.
                preload_content=False,
            )
            if response.status < 300:
                return response
            sent = Secrets(value.rpartition(" ")[2] for value in credentials.values())
            raise self._refusal(response.status, sent.mask_bytes(response.data))
        except (urllib3.exceptions.HTTPError, OSError) as error:
            raise self.lost(error) from error

    def lost(self, error: BaseException) -> ClusterError:
        while cause := error.__cause__:
            error = cause
        why = getattr(error, "strerror", None) or _first_line(error)
        return ClusterError(f"{self.server}: the API server cannot be reached: {why}")

    def _refusal(self, status: int, body: bytes) -> ClusterError:
        try:
            message = " ".join(json.loads(body)["message"].split())
        except (ValueError, KeyError, TypeError):
            message = f"answered with HTTP {status}"
        if status == 401:
            message = "the credentials were refused; log in to the cluster again"
        elif status == 403 and " cannot " in message:
            message += "; docs/kubernetes.md lists the permissions needed"
        return ClusterError(f"{self.server}: {message}", status)


def _find_kubeconfig(given: str | None) -> str | None:
    """Absolute paths, joined as in KUBECONFIG, so that a process elsewhere finds the same files."""
    names = given or os.environ.get("KUBECONFIG") or "~/.kube/config"
    paths = [Path(name).expanduser().absolute() for name in names.split(os.pathsep) if name]
    found = [str(path) for path in paths if path.is_file()]
    if not found and (given or os.environ.get("KUBECONFIG")):
        raise InputError(f"{names}: there is no such kubeconfig")
    return os.pathsep.join(found) or None


def _kubeconfig_loader(kubeconfig: str, context: str | None) -> Any:
    module = import_module("kubernetes.config.kube_config")
    merged = module.KubeConfigMerger(kubeconfig).config
    names = [entry["name"] for entry in merged["contexts"]]
    if context and context not in names:
        raise InputError(f'{kubeconfig}: has no context "{context}"; it has {", ".join(names) or "none"}')
    return module.KubeConfigLoader(merged, active_context=context, config_base_path=None)


def _first_line(error: BaseException) -> str:
    if isinstance(error, yaml.MarkedYAMLError) and error.problem_mark:  # Its words may quote a token.
        return f"line {error.problem_mark.line + 1} is not YAML"
    return Secrets().hide(next(iter(str(error).splitlines()), type(error).__name__))
