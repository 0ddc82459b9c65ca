"""Internal: Go templates, evaluated in batches by Helm's tpl, and remembered so that an idle run needs no Helm."""

from __future__ import annotations

import base64
import hashlib
import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from .._core.data import Object
from .._core.errors import Failure
from .._helm.faults import HelmError
from .._helm.program import Helm
from .parameters import NOT_KNOWN

# Helm reads every number as a float, which prints 1048576 as 1.048576e+06 and cannot be compared with 1.
WHOLE_NUMBERS = """
{{- define "gpufleet.whole" }}
  {{- range $key, $value := . }}
    {{- if kindIs "float64" $value }}
      {{- if eq $value (float64 (int64 $value)) }}{{ $_ := set $ $key (int $value) }}{{ end }}
    {{- else if kindIs "map" $value }}
      {{- include "gpufleet.whole" $value }}
    {{- else if kindIs "slice" $value }}
      {{- $items := list }}
      {{- range $value }}
        {{- $box := dict "item" . }}{{ include "gpufleet.whole" $box }}{{ $items = append $items $box.item }}
      {{- end }}
      {{- $_ := set $ $key $items }}
    {{- end }}
  {{- end }}
{{- end }}
"""
_BATCH = """
{{- $batch := .Values.batch | b64dec | mustFromJson }}
{{- include "gpufleet.whole" $batch.contexts }}
results:
{{- range $batch.jobs }}
  - "={{ tpl .text (set (deepCopy (get $batch.contexts .context)) "Template" $.Template) | b64enc }}"
{{- end }}
"""


class SyntaxFault(Failure):
    """A template is wrong whatever its values are."""


def digest_of(data: Any) -> str:
    return hashlib.sha256(json.dumps(data, sort_keys=True).encode()).hexdigest()[:32]


def write_chart(helm: Helm, name: str, template: str) -> Path:
    """Write a chart of one template to Helm's private folder, and return its path."""
    folder = helm.folder()
    (folder / "templates").mkdir()
    (folder / "Chart.yaml").write_text(json.dumps({"apiVersion": "v2", "name": name, "version": "0.1.0"}))
    (folder / "templates/_numbers.tpl").write_text(WHOLE_NUMBERS)
    (folder / "templates/manifests.yaml").write_text(template, encoding="utf-8")
    return folder


@dataclass(frozen=True)
class Context:
    data: Object
    provisional: bool = False
    """Whether it has placeholders for values not known yet, so that only a syntax error is certain to be real."""

    @cached_property
    def key(self) -> str:
        return digest_of([self.data, self.provisional])


@dataclass(frozen=True)
class Job:
    where: str
    text: str
    context: Context

    @cached_property
    def key(self) -> str:
        return digest_of([self.text, self.context.key])


class Renderer:
    def __init__(self, helm: Helm, remembered: Mapping[str, str]) -> None:
        self._helm = helm
        self._known = dict(remembered)
        self.used: dict[str, str] = {}

    def render(self, jobs: Sequence[Job]) -> list[str]:
        templates = [job for job in jobs if "{{" in job.text]
        self._evaluate(list({job.key: job for job in templates if job.key not in self._known}.values()))
        self.used.update({job.key: self._known[job.key] for job in templates if not job.context.provisional})
        return [self._known[job.key] if "{{" in job.text else job.text for job in jobs]

    def _evaluate(self, jobs: Sequence[Job]) -> None:
        if not jobs:
            return
        try:
            self._known.update(zip((job.key for job in jobs), self._run_helm(jobs)))
        except HelmError as error:
            if len(jobs) > 1:
                # Helm does not say which template failed.
                self._evaluate(jobs[: len(jobs) // 2])
                self._evaluate(jobs[len(jobs) // 2 :])
            elif jobs[0].context.provisional and "cannot parse template" not in error.output:
                self._known[jobs[0].key] = NOT_KNOWN
            else:
                raise Failure(f"{jobs[0].where} cannot be rendered: {template_fault(error)}") from None

    def _run_helm(self, jobs: Sequence[Job]) -> list[str]:
        batch = {
            "contexts": {job.context.key: job.context.data for job in jobs},
            "jobs": [{"text": job.text, "context": job.context.key} for job in jobs],
        }
        values = json.dumps({"batch": base64.b64encode(json.dumps(batch).encode()).decode()})
        printed = self._helm.run(["template", "stack", str(self._chart), "--values=-"], "tpl failed", stdin=values)
        return [base64.b64decode(text).decode(errors="replace") for text in re.findall(r'- "=(.*)"', printed)]

    @cached_property
    def _chart(self) -> Path:
        return write_chart(self._helm, "render", _BATCH)


def template_fault(error: HelmError) -> str:
    """Return the cause in Helm's message, without the quoted template and the path of our scratch chart."""
    text = error.output.partition("\n\nUse --debug")[0].removeprefix("Error: ")
    places = list(re.finditer(r"(?:gotpl|manifests\.yaml):(\d+)(?::\d+)?\)?:?\s+(?:executing \S+ )?", text))
    if not places:
        return text
    cause = " ".join(text[places[-1].end() :].split())
    return cause if text.startswith("execution error") else f"line {places[-1][1]}: {cause}"
