"""What an outside system consists of, and where in UPSTREAM_DIR its parts are."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class Image:
    """What the lab puts in the place of one of upstream's images."""

    repository: str
    """A pattern for the end of the image's name, without its tag."""
    entrypoint: Sequence[str]
    files: Mapping[str, str] = field(default_factory=dict)
    """Each path in the container, with its source: absolute, or within UPSTREAM_DIR."""

    def matches(self, reference: str) -> bool:
        return re.search(rf"(^|/){self.repository}([:@][^/]*)?$", reference) is not None


@dataclass(frozen=True)
class System:
    name: str
    chart: str
    images: Sequence[Image]

    @property
    def archives(self) -> list[Path]:
        return sorted(upstream_path("charts").glob(f"{self.chart}-[v0-9]*.tgz"))

    @property
    def missing(self) -> list[str]:
        sources = dict.fromkeys(source for image in self.images for source in image.files.values())
        lacking = [
            source for source in sources if not Path(source).is_absolute() and not upstream_path(source).exists()
        ]
        return lacking if self.archives else [f"charts/{self.chart}-VERSION.tgz", *lacking]


def upstream_path(relative: str) -> Path:
    return Path(os.environ["UPSTREAM_DIR"], relative)
