import json
from itertools import pairwise

import pytest
from hypothesis import given, settings, strategies as st

from agentstream._base.limits import Limits
from agentstream._base.lines import InputError, LineDecoder
from agentstream._base.ndjson import DocumentReader

VALUES = [{"text": 'é 😀 \u2028\u2029\x85 \u0a0d ]}," \\'}, "一", {"n": [2**70, {}]}]
seeded = settings(derandomize=True, deadline=None, max_examples=100)


def read(reader, *chunks):
    """What came out, and the error that stopped it."""
    values = []
    try:
        for chunk in chunks:
            values.extend(reader.feed(chunk))
        values.extend(reader.close())
    except InputError as error:
        return values, str(error)
    return values, None


def bytewise(data):
    return [data[i : i + 1] for i in range(len(data))]


@pytest.mark.parametrize("bom", ["", "\ufeff"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_every_way_of_saving_gives_the_same(bom, newline):
    first, second, third = (json.dumps(value, ensure_ascii=False) for value in VALUES)
    data = (bom + newline.join(["", first, " \t", second, third])).encode()
    expected = (list(zip([2, 4, 5], VALUES, strict=True)), None)
    assert read(DocumentReader(), data) == read(DocumentReader(), *bytewise(data)) == expected


def test_lines_keep_blanks_and_come_out_at_their_ending():
    decoder = LineDecoder()
    assert list(decoder.feed(b"data: a\x0b\x0cb\r")) == [(1, b"data: a\x0b\x0cb")]
    assert list(decoder.feed(b"\n\nrest")) == [(2, b"")]
    assert list(decoder.close()) == [(3, b"rest")]


def test_joined_files_and_empty_ones():
    assert read(DocumentReader(), "{}\n".encode("utf-8-sig") * 2) == ([(1, {}), (2, {})], None)
    assert read(DocumentReader()) == read(DocumentReader(), b"\xef\xbb\xbf") == ([], None)


@pytest.mark.parametrize(
    "broken",
    [b"hunter2", b'{"a": "hunter2', b'{"a": 1', b'{"a": 1,', b'{"a":', b'{"a": [', b"{} {}", b"}"],
)
def test_a_broken_line_is_named_without_waiting_for_the_end(broken):
    values = DocumentReader().feed(b"{}\n" + broken + b"\n{}\n{}\n")
    assert next(values) == (1, {})
    with pytest.raises(InputError, match=r"^line 2: it is not valid JSON") as caught:
        next(values)
    assert caught.value.line == 2
    assert "hunter2" not in str(caught.value)


def test_undecodable_bytes_are_not_guessed_at():
    assert read(DocumentReader(), b'1\n"caf\xe9"\n') == ([(1, 1)], "line 2: it is not valid UTF-8")


def test_a_long_line_is_refused_before_it_ends():
    limited = DocumentReader(Limits(event_bytes=8))
    assert list(limited.feed(b'"123456"\r\n"1234567')) == [(1, "123456")]
    with pytest.raises(InputError, match=r"line 2.* 8 bytes \(event_bytes\)"):
        list(limited.feed(b"8"))


def test_deep_nesting_is_refused():
    values, error = read(DocumentReader(Limits(json_depth=2)), b'{"a": []}\n{"a": [[]]}\n')
    assert values == [(1, {"a": []})]
    assert error == "line 2: it nests deeper than the limit of 2 (json_depth)"


@pytest.mark.parametrize(
    ("data", "limit"),
    [(b"[\n" * 9, "json_depth"), (b"{\n" + b'"a": 1,\n' * 9, "event_bytes")],
)
def test_limits_hold_across_lines(data, limit):
    with pytest.raises(InputError, match=limit):
        list(DocumentReader(Limits(event_bytes=40, json_depth=4)).feed(data))


def test_an_array_is_read_item_by_item():
    reader = DocumentReader(Limits(event_bytes=12))
    assert list(reader.feed(b'[\n{\n"a": 1\n},\n\n"12345678",\n')) == [
        (2, {"a": 1}),
        (6, "12345678"),
    ]
    assert read(reader, b"3]\n[4]") == ([(7, 3), (8, [4])], None)


@pytest.mark.parametrize(
    ("data", "problem"),
    [
        (b"[1,\n]", "line 2: the array has a comma too many"),
        (b"[1,,2]", "line 1: the array has a comma too many"),
        (b"\n[1", "line 2: the array that opens here is never closed"),
        (b"[1,\nx]", "line 2: item 2 of the array is not valid JSON"),
        (b"[1] x", "line 1: it is not valid JSON"),
        (b'1\n{\n\n "a": x\n}', "at line 4, character 7"),
    ],
)
def test_a_broken_document_keeps_what_came_before(data, problem):
    values, error = read(DocumentReader(), data)
    assert [value for _, value in values] == [1]
    assert problem in error


texts = st.text('a"\\[]{},:\n😀', max_size=5)
json_values = st.recursive(
    st.none() | st.integers() | texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3),
    max_leaves=6,
)


@seeded
@given(st.lists(json_values, max_size=4), st.sampled_from([None, 0, 2]))
def test_any_layout_gives_the_values(items, indent):
    array = json.dumps(items, indent=indent)
    one_after_another = "\n".join(json.dumps(item, indent=indent) for item in [{}, *items])
    for text, expected in [(array, items), (one_after_another, [{}, *items])]:
        values, error = read(DocumentReader(), text.encode())
        assert ([value for _, value in values], error) == (expected, None)


fragments = st.sampled_from([*bytewise(b'[]{},:"\\1 \r\n\0\xd8'), b"\xff\xfe", b"{}\n", b'"a"'])


@seeded
@given(st.lists(fragments, max_size=20).map(b"".join), st.lists(st.integers(0, 30), max_size=5))
def test_where_junk_is_cut_changes_nothing(data, cuts):
    chunks = [data[start:end] for start, end in pairwise([0, *sorted(cuts), None])]
    limits = Limits(event_bytes=12, json_depth=3)
    assert read(DocumentReader(limits), *chunks) == read(DocumentReader(limits), data)
