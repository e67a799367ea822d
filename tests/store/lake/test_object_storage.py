import pytest

from tests import lakes

pytestmark = pytest.mark.portable


@pytest.fixture
def bucket(postgres):
    """In an S3-compatible server on loopback."""
    moto, boto3 = pytest.importorskip("moto.server"), pytest.importorskip("boto3")
    server = moto.ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    endpoint = f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    session = boto3.Session("key", "secret", region_name="us-east-1")
    yield session.resource("s3", endpoint_url=endpoint).create_bucket(Bucket="shop")
    server.stop()


def test_the_data_can_live_in_s3(bucket, postgres, tmp_path):
    endpoint = bucket.meta.client.meta.endpoint_url.removeprefix("http://")
    project = lakes.LakeProject(tmp_path / "project", lakes.Lake(postgres, "s3://shop/lake/"))
    secret = f"TYPE s3, KEY_ID 'key', SECRET 'secret', ENDPOINT '{endpoint}', URL_STYLE 'path', USE_SSL false"
    project.write("config/s3.sql", f"{lakes.loading('httpfs')}CREATE SECRET ({secret})")
    project.model("log", "FROM 'day.csv'", "kind: append", "unique_key: id", "audit: max(id) < 10")
    codes = []
    for day in (1, 2, 99):
        project.write("day.csv", f"id\n{day}\n")
        codes.append(project.run().code)
    assert codes == [0, 0, 1]
    assert project.json("sql", "FROM log ORDER BY id") == [{"id": 1}, {"id": 2}]
    assert len(list(bucket.objects.filter(Prefix="lake/main/log/"))) == 2
