"""Words errors as OpenAI and Azure do, which is the same for Chat Completions and Responses."""

import abc
import uuid

from faultstream.agent.model_api.wire import ApiError, WireFormat

_REQUESTS_PER_MINUTE = 500


class OpenAiFormat(WireFormat, abc.ABC):
    """The base of OpenAI's formats."""

    def overloaded(self) -> ApiError:
        message = "Our servers are currently overloaded. Please try again later."
        return self._error(503, message, "service_unavailable_error", "server_is_overloaded")

    def rate_limited(self, retry_after_s: int) -> ApiError:
        limit = _REQUESTS_PER_MINUTE
        headers = {
            "retry-after": str(retry_after_s),
            "retry-after-ms": str(retry_after_s * 1000),
            "x-ratelimit-limit-requests": str(limit),
            "x-ratelimit-remaining-requests": "0",
        }
        if self.is_azure:
            message = f"Rate limit is exceeded. Try again in {retry_after_s} seconds."
            return ApiError(429, {"error": {"code": "429", "message": message}}, headers | self._request_id())
        message = (
            f"Rate limit reached for {self.request.get('model', 'this model')} on requests per min (RPM): "
            f"Limit {limit}, Used {limit}, Requested 1. Please try again in {retry_after_s}s."
        )
        error = self._error(429, message, "requests", "rate_limit_exceeded")
        error.headers.update(headers | {"x-ratelimit-reset-requests": f"{retry_after_s}s"})
        return error

    def timed_out(self) -> ApiError:
        return self._error(504, "Request timed out.", "server_error")

    def _too_long(self, message: str, param: str) -> ApiError:
        return self._error(400, message, "invalid_request_error", "context_length_exceeded", param)

    def _error(
        self, status: int, message: str, kind: str, code: str | None = None, param: str | None = None
    ) -> ApiError:
        error = {"message": message, "type": kind, "param": param, "code": code}
        return ApiError(status, {"error": error}, self._request_id())

    def _request_id(self) -> dict[str, str]:
        if self.is_azure:
            return {"apim-request-id": str(uuid.uuid4())}
        return {"x-request-id": f"req_{uuid.uuid4().hex}"}
