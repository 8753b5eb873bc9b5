"""Files: what is listed, and what is refused."""

import hashlib
import json
import os
import socket
import tracemalloc

import pytest

from agentstream import ToolError
from agentstream.manifest import ManifestError, build, read_file


@pytest.fixture
def root(tmp_path):
    """A root with two files, beside a folder whose name starts the same."""
    root = tmp_path / "root"
    (root / "src").mkdir(parents=True)
    (root / "src/app.py").write_bytes(b"inside")
    (root / "notes.txt").write_bytes(b"notes")
    (tmp_path / "root-other").mkdir()
    (tmp_path / "root-other/app.py").write_bytes(b"OUTSIDE")
    return root


def paths(root, *files, **options):
    return [file["path"] for file in build(root=root, files=files, **options)["files"]]


def assert_refused(root, path, cause):
    for attempt in (lambda: paths(root, path), lambda: read_file(root, path)):
        with pytest.raises(ManifestError, match=cause) as caught:
            attempt()
        assert isinstance(caught.value, ToolError)
        assert root.parent.name not in caught.value.to_json()


def after_first(monkeypatch, function, interfere, name=None):
    """Act as another process would, right after the first call of `os.<function>` on `name`."""
    real = getattr(os, function)

    def spy(subject, *args, **options):
        result = real(subject, *args, **options)
        if name in (None, subject):
            monkeypatch.setattr(os, function, real)
            interfere()
        return result

    monkeypatch.setattr(os, function, spy)


def test_a_folder_stands_for_its_files_sorted_and_once(root):
    (root / "src/.hidden").touch()
    (root / "src/empty").mkdir()
    assert paths(root, "src/", "./src//app.py", root / "notes.txt", b"src/../notes.txt") == [
        "notes.txt",
        "src/.hidden",
        "src/app.py",
    ]
    assert paths(root, root) == paths(root, ".") == paths(root, "src", "notes.txt")
    assert build(root=root, files=["."])["totalBytes"] == 11


@pytest.mark.parametrize("target", ["app.py", "../src/app.py", "{root}/src/app.py"])
def test_a_link_that_stays_inside_is_followed(root, target):
    (root / "src/link").symlink_to(target.format(root=root))
    assert read_file(root, "src/link") == b"inside"
    assert paths(root, "src") == ["src/app.py", "src/link"]


def test_the_root_may_be_a_link(root, tmp_path):
    alias = tmp_path / "alias"
    alias.symlink_to(root)
    assert paths(alias, alias / "notes.txt", root / "src") == ["notes.txt", "src/app.py"]


def test_dots_after_a_link_name_the_file_that_is_read(root):
    (root / "src/deep").mkdir()
    (root / "link").symlink_to("src/deep")
    assert paths(root, "link/../app.py") == ["src/app.py"]


@pytest.mark.parametrize("path", ["../root-other/app.py", "src/../../root-other", "{other}/app.py"])
def test_a_path_out_of_the_root_is_refused(root, path):
    assert_refused(root, path.format(other=f"{root}-other"), "outside the root")


@pytest.mark.parametrize("target", ["../../root-other", "{root}-other", "{root}/../root-other"])
def test_a_link_out_of_the_root_is_refused(root, target):
    (root / "src/link").symlink_to(target.format(root=root))
    assert_refused(root, "src/link/app.py", "outside the root")
    assert_refused(root, "src/link/absent", "outside the root")
    with pytest.raises(ManifestError, match="src/link: it leads outside the root"):
        paths(root, ".")


@pytest.mark.parametrize(("name", "target"), [("src", ""), ("src/app.py", "app.py")])
def test_a_link_swapped_in_after_the_check_is_not_followed(root, monkeypatch, name, target):
    def swap():
        (root / name).rename(root / "moved")
        (root / name).symlink_to(f"{root}-other/{target}")

    after_first(monkeypatch, "lstat", swap, os.path.basename(name).encode())
    with pytest.raises(ManifestError):
        read_file(root, "src/app.py")


def test_a_folder_swapped_after_it_was_opened_does_not_redirect_the_read(root, monkeypatch):
    def swap():
        (root / "src").rename(root / "moved")
        (root / "src").symlink_to(f"{root}-other")

    after_first(monkeypatch, "open", swap, b"src")
    assert read_file(root, "src/app.py") == b"inside"
    assert (root / "src").is_symlink()


def test_a_fifo_swapped_in_after_the_check_does_not_hang(root, monkeypatch):
    def swap():
        (root / "notes.txt").unlink()
        os.mkfifo(root / "notes.txt")

    after_first(monkeypatch, "lstat", swap, b"notes.txt")
    with pytest.raises(ManifestError, match="not a regular file"):
        read_file(root, "notes.txt")


@pytest.mark.parametrize("content", [b"", b"NOTES", b"notes, and more"])
def test_a_file_written_while_it_is_read_is_refused(root, monkeypatch, content):
    os.utime(root / "notes.txt", (0, 0))
    after_first(monkeypatch, "read", lambda: (root / "notes.txt").write_bytes(content))
    with pytest.raises(ManifestError, match="changed while"):
        paths(root, "notes.txt")


def test_special_files_are_refused(root, monkeypatch):
    os.mkfifo(root / "fifo")
    monkeypatch.chdir(root)  # A socket's path must be short.
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind("socket")
    assert_refused(root, "fifo", "not a regular file")
    assert_refused(root, "socket", "not a regular file")


def test_loops_end(root):
    (root / "self").symlink_to("self")
    assert_refused(root, "self", "too many links")
    (root / "src/again").symlink_to(".")
    with pytest.raises(ManifestError, match="src/again: it links to a folder that contains it"):
        paths(root, "src")


@pytest.mark.parametrize(
    ("path", "cause"),
    [
        ("absent", "Cannot read absent: no such file"),
        ("notes.txt/..", "not a directory"),
        ("\x1b[2J", r'"\\033\[2J"'),
        ("", "empty"),
        ("a\0b", "NUL"),
        ("\ud800", "no file name can have"),
        pytest.param("x" * 300, "too long", id="long name"),
        pytest.param("x/" * 3000, "4096 bytes", id="long path"),
    ],
)
def test_a_bad_path_is_explained(root, path, cause):
    assert_refused(root, path, cause)


def test_errors_about_absolute_paths_do_not_repeat_them(root):
    assert_refused(root, root / "absent", "Cannot read absent")
    with pytest.raises(ManifestError) as caught:
        read_file(root / "absent", "notes.txt")
    assert str(caught.value) == "Cannot open the root folder: No such file or directory."


def test_limits_are_named(root):
    assert len(paths(root, ".", max_files=4)) == 2
    with pytest.raises(ManifestError, match=r"3 \(max_files\)"):
        paths(root, ".", max_files=3)
    assert read_file(root, "notes.txt", max_bytes=5) == b"notes"
    with pytest.raises(ManifestError, match="max_bytes"):
        read_file(root, "notes.txt", max_bytes=4)
    with pytest.raises(ManifestError, match="is a folder"):
        read_file(root, "src")
    (root / ("d/" * 129)).mkdir(parents=True)
    assert_refused(root, "d/" * 129, "128 folders deep")


def test_odd_names_are_distinct_printable_and_readable_again(tmp_path):
    spellings = {
        b"caf\xc3\xa9 1.txt": "café 1.txt",
        b"caf\xe9": r'"caf\351"',
        b"caf\xe8": r'"caf\350"',
        b"a\nb": r'"a\nb"',
        rb"a\nb": r'"a\\nb"',
        rb'"a\nb"': r'"\"a\\nb\""',
        "\u202etxt.sh".encode(): r'"\342\200\256txt.sh"',
    }
    for name in spellings:
        (tmp_path / os.fsdecode(name)).write_bytes(name)
    manifest = build(root=tmp_path, files=["."])
    assert json.loads(json.dumps(manifest, ensure_ascii=False).encode()) == manifest
    listed = [file["path"] for file in manifest["files"]]
    assert {read_file(tmp_path, path): path for path in listed} == spellings
    assert build(root=tmp_path, files=listed) == manifest


def test_a_large_file_is_hashed_in_chunks(root):
    content = bytes(range(256)) * 32_769
    (root / "large").write_bytes(content)
    tracemalloc.start()
    try:
        [file] = build(root=root, files=["large"])["files"]
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert (file["bytes"], file["digest"]) == (len(content), hashlib.sha256(content).hexdigest())
    assert peak < len(content) / 4


def test_every_descriptor_is_closed(root, monkeypatch):
    held, real_open, real_close = [], os.open, os.close
    monkeypatch.setattr(os, "open", lambda *a, **k: held.append(real_open(*a, **k)) or held[-1])
    monkeypatch.setattr(os, "close", lambda fd: held.remove(fd) or real_close(fd))
    assert paths(root, ".", "src/..")
    assert_refused(root, "src/absent", "no such file")
    assert held == []
