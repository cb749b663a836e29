import json

import pytest
import yaml
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from reconciler.core.reasons import FleetError
from reconciler.manifest.document import parse
from reconciler.manifest.findings import Findings
from reconciler.onboarding.adding import Wishes, propose
from reconciler.onboarding.editing import put
from tests.support.declarations import desired

NEW = "  b:\n    repo: /b\n"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("projects:\n  a:   /a  # mine\n\n# end\nname: x\n", f"projects:\n  a:   /a  # mine\n{NEW}\n# end\nname: x\n"),
        ("projects:\n  a: /a", f"projects:\n  a: /a\n{NEW}"),
        ("projects:\r\n  a: /a\r\n", f"projects:\n  a: /a\n{NEW}".replace("\n", "\r\n")),
        ("projects:\n    a: /a\n", "projects:\n    a: /a\n    b:\n        repo: /b\n"),
        ("projects: {}  # none yet\n", f"projects:  # none yet\n{NEW}"),
        ("name: x\n", f"name: x\nprojects:\n{NEW}"),
        ("projects:\n  a:\n    # verify: x\n# end\n", f"projects:\n  a:\n    # verify: x\n{NEW}# end\n"),
        (
            "projects:\n  a:\n    setup: |\n      x\nname: x\n",
            f"projects:\n  a:\n    setup: |\n      x\n{NEW}name: x\n",
        ),
        ("x-a: &a /é\nprojects:\n  a: *a\n...\n", f"x-a: &a /é\nprojects:\n  a: *a\n{NEW}...\n"),
        ("projects:\n  b: /old # mine\n", "projects:\n  b: # mine\n    repo: /b\n"),
        ("projects:\n  b: # mine\n    /old\n", "projects:\n  b: # mine\n    repo: /b\n"),
        ("projects: { a: /a }\n", "projects: { a: /a, b: {repo: /b} }\n"),
        (
            '{\n\t"projects": {\n\t\t"a": "/a"\n\t}\n}',
            '{\n\t"projects": {\n\t\t"a": "/a",\n\t\t"b": {"repo": "/b"}\n\t}\n}',
        ),
    ],
)
def test_only_the_new_value_changes_the_text(before, after):
    assert put(before, ("projects", "b"), {"repo": "/b"}) == after


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("a:   old  # why\nb: 007\n", "a:   [x]  # why\nb: 007\n"),
        ("a:\n- y\nb: 1\n", "a: [x]\nb: 1\n"),
        ("a: # why\n- y\n", "a: [x] # why\n"),
    ],
)
def test_a_value_is_replaced_in_place(before, after):
    assert put(before, ("a",), ["x"]) == after


TEXT = st.text(" a:#'\"{}[],-&*!|>\n\té~", min_size=1, max_size=6)
KEYS = st.sampled_from(["a", "b", "no", "007"])
TREES = st.recursive(TEXT | st.lists(TEXT, max_size=2), lambda inner: st.dictionaries(KEYS, inner, max_size=3))


@example({"a": {}}, ["a"], {"a": ":\n ", "b": "x\n\n"})
@given(st.dictionaries(KEYS, TREES, min_size=1), st.lists(KEYS, min_size=1, max_size=3), TREES)
def test_any_edit_means_what_was_asked(document, path, value):
    texts = [json.dumps(document, indent=1), *(yaml.safe_dump(document, default_flow_style=f) for f in (None, False))]
    holder = document
    for key in path[:-1]:
        if not isinstance(holder.get(key), dict):
            holder[key] = {}
        holder = holder[key]
    holder[path[-1]] = value
    for text in texts:
        assert parse(put(text, path, value).encode(), Findings("f")) == document


LINES = st.lists(
    st.sampled_from(
        [
            *("projects:", "projects: {", "}", "projects: &p", "x-a: &a", "---", "...", ""),
            *("  a: /a", "  a:", "  b: *a", "  <<: *a", "  a: |", "  ? a", "  'b' : /b", "  a: /a,", "    repo: /r"),
        ]
    ).flatmap(lambda line: st.sampled_from([line, f"{line} # note"])),
    max_size=5,
)


@settings(max_examples=400, suppress_health_check=[HealthCheck.function_scoped_fixture])
@example(lines=["projects: { # note", "}"], newline="\n")
@example(lines=["projects: {", "  # note", "} # note"], newline="\r\n")
@given(lines=LINES, newline=st.sampled_from(["\n", "\r\n"]))
def test_adding_to_any_file_keeps_its_comments_or_is_refused(tmp_path, lines, newline):
    (tmp_path / "f").write_bytes(newline.join(lines).encode())
    try:
        edit = propose(str(tmp_path / "f"), str(tmp_path), Wishes(name="new"))
    except FleetError as error:
        assert error.problem.fix
    else:
        assert desired(edit.text).projects["new"].repo
        assert edit.text.count("# note") == "".join(lines).count("# note")
