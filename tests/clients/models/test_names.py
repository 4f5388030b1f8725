import pytest

from faultstream.clients.models.names import ModelName
from faultstream.errors import InputError

ARN = "arn:aws:bedrock:us-east-1:123456789012:inference-profile/us.acme.large-v1:0"


@pytest.mark.parametrize(
    ("text", "model", "place"),
    [
        ("bedrock:meta.llama3-70b-instruct-v1:0", "meta.llama3-70b-instruct-v1:0", None),
        (f"bedrock:{ARN}@us-east-1", ARN, "us-east-1"),
        (
            "openai:@acme/small@main@https://models.example/v1",
            "@acme/small@main",
            "https://models.example/v1",
        ),
    ],
)
def test_a_name_reads_and_prints_the_same(text, model, place):
    name = ModelName.parse(text)
    assert (name.model, name.place, str(name)) == (model, place, text)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("gpt-4o", "write bedrock:MODEL"),
        ("openai:gpt-4o", "openai:MODEL@URL"),
        ("bedrock:", "does not name a model"),
        ("openai:tiny@http://localhost:port/v1", "is not a URL"),
        ("openai:tiny@http://ada:s3cret@localhost/v1", "no password or query"),
        ("openai:tiny@http://localhost/v1?key=s3cret", "no password or query"),
        ("tiny@http://ada:s3cret@localhost/v1?key=s3cret", "does not name a model"),
    ],
)
def test_a_bad_name_is_refused_without_its_secrets(text, cause):
    with pytest.raises(InputError, match=cause) as raised:
        ModelName.parse(text)
    assert "s3cret" not in str(raised.value)
