import json
import re

import pytest

from ansible_collections.gpufleet.tenancy.plugins.module_utils._stack.go.regex import go_regex
from ansible_collections.gpufleet.tenancy.plugins.module_utils._stack.render import Context, Job, Renderer

CLASSES = "alnum alpha ascii blank cntrl digit graph lower print punct space upper word xdigit"
PATTERNS = [
    *(f"^[[:{name}:]]+$" for name in CLASSES.split()),
    *(r"^[\w-.]+$", r"^[[:digit:]-z]+$", r"^[^[:punct:][:alnum:]]$", r"^[\]\[&&|~]+$", r"^[a[]$", r"^[]a]$"),
    *(r"^\p{L}+$", r"^\pN$", r"^[\p{Lu}_]+$", r"^\\p$", r"^\w+$", r"^\d$"),
    *(r"^(?i)abc$", r"(?m)^abc$", r"abc\z", r"^\$$", r"^[$]$"),
]
TEXTS = [*map(chr, range(1, 128)), "abc", "ABC", "abc\n", "a-b.c", "a!", "é", "É", "٣", "\\p", ""]


def test_patterns_match_what_they_do_in_go(helm):
    context = Context({"Values": {"patterns": PATTERNS, "texts": TEXTS}}, False)
    rows = "{{ range $p := .Values.patterns }}{{ range $.Values.texts }}{{ mustRegexMatch $p . }} {{ end }};{{ end }}"
    [answers] = Renderer(helm, {}).render([Job("the patterns", rows, context)])
    for pattern, row in zip(PATTERNS, answers.split(";")[:-1], strict=True):
        in_go = [text for text, answer in zip(TEXTS, row.split(), strict=True) if json.loads(answer)]
        assert [text for text in TEXTS if go_regex(pattern).search(text)] == in_go, pattern


@pytest.mark.parametrize("pattern", [r"\p{Greek}", r"\PL", "[[:^alpha:]]", "[[:alhpa:]]"])
def test_a_class_that_would_be_misread_is_refused(pattern):
    with pytest.raises(re.error):
        go_regex(pattern)
