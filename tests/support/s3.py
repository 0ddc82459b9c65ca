"""A bucket on a real S3 server, and folders in it."""

import uuid

import botocore.config
import botocore.session

BUCKET = "backups"
PASSPHRASE = "correct horse battery staple"


class Store:
    def __init__(self, server):
        self.options = {"url": server.url, "access_key_id": server.access_key, "secret_access_key": server.secret_key}
        self.client = botocore.session.Session().create_client(
            "s3",
            region_name="us-east-1",
            endpoint_url=server.url,
            aws_access_key_id=server.access_key,
            aws_secret_access_key=server.secret_key,
            config=botocore.config.Config(defaults_mode="standard", proxies={}),
        )
        self.client.create_bucket(Bucket=BUCKET)

    def variables(self, **others):
        """The backup_* variables for a new folder. The others go without their prefix."""
        url = f"s3://{BUCKET}/{uuid.uuid4().hex[:8]}"
        given = {"url": url, "options": self.options, "passphrase": PASSPHRASE, **others}
        return {f"backup_{key}": value for key, value in given.items()}

    def urls(self, folder):
        """The URL of every object under this one."""
        found = self.client.list_objects_v2(Bucket=BUCKET, Prefix=f"{_key(folder)}/").get("Contents", [])
        return [f"s3://{BUCKET}/{each['Key']}" for each in found]

    def read(self, url):
        return self.client.get_object(Bucket=BUCKET, Key=_key(url))["Body"].read()

    def write(self, url, content):
        self.client.put_object(Bucket=BUCKET, Key=_key(url), Body=content)

    def delete(self, url):
        self.client.delete_object(Bucket=BUCKET, Key=_key(url))

    def copy(self, folder, to):
        for url in self.urls(folder):
            self.write(to + url.removeprefix(folder), self.read(url))


def _key(url):
    return url.removeprefix(f"s3://{BUCKET}/")
