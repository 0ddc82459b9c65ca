"""What a user takes from a tenant's page."""

import re

import yaml


def commands(page):
    return re.findall(r"^```sh\n(.*?)^```", page, re.DOTALL | re.MULTILINE)


def manifests(page):
    """Each manifest to paste, by its kind and name."""
    texts = re.findall(r"<<'EOF'\n(.*?)^EOF$", page, re.DOTALL | re.MULTILINE)
    return {f"{each['kind']}/{each['metadata']['name']}": each for text in texts for each in yaml.safe_load_all(text)}
