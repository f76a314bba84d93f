import pytest

from recsys.utils.credentials import redact_credentials, redact_url


@pytest.mark.parametrize("password", ["s3cret", "s3@cret", "s3/cret", "s3?x=cret", "s3#cret", "s3 cret", "s3,cret"])
@pytest.mark.parametrize(
    "template",
    [
        *("https://name:{}@host/path", "name:{}@host/path", "https://host/path?user=name&password={}"),
        *("https://host/path?{}", "https://host/path?raw&auth[token]={}", "sqlite:///host/path?&password={}"),
    ],
)
def test_password_is_removed(template, password):
    url = template.format(password)
    assert redact_url(url).rpartition("//")[2] in ("host/path", "***")
    assert redact_credentials(f"request to {url} failed", url) == f"request to {redact_url(url)} failed"


@pytest.mark.parametrize(
    ("url", "message", "expected"),
    [
        ("http://name:s3/cret@host", "'name:s3' is not a valid host", "'***' is not a valid host"),
        ("http://host?token=s3cret", "url: /?token=s3cret/api (refused)", "url: / (refused)"),
        ("http://name:s3 cret@host", "no http://name:s3%20cret@host/api", "no http://host/api"),
    ],
)
def test_altered_url_is_redacted(url, message, expected):
    assert redact_credentials(message, url) == expected


@pytest.mark.parametrize("url", ["sqlite:////home/name@example.com/mlflow.db", "http://127.0.0.1:5000/mlflow"])
def test_url_without_credentials_is_unchanged(url):
    assert redact_url(url) == redact_credentials(url, url) == url
