"""Fixtures for object storage: Moto's S3 server on loopback, reached by the real client."""

import logging
import os
import uuid

import fsspec
import pytest


@pytest.fixture(scope="session")
def s3_server():
    """Points every S3 client at Moto on loopback, and keeps it from looking for credentials."""
    from moto import server

    moto = server.ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    moto.start()
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    settings = {
        "AWS_ENDPOINT_URL": "http://{}:{}".format(*moto.get_host_and_port()),
        "AWS_ACCESS_KEY_ID": "test",
        "AWS_SECRET_ACCESS_KEY": "test",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "no_proxy": "127.0.0.1",
    }
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith(("AWS_", "FSSPEC_S3"))]:
            patch.delenv(name)
        for name, value in settings.items():
            patch.setenv(name, value)
        fsspec.filesystem("s3", endpoint_url=settings["AWS_ENDPOINT_URL"]).mkdir("tests")
        yield
    moto.stop()


@pytest.fixture
def bucket(s3_server):
    return f"s3://tests/{uuid.uuid4().hex}"
